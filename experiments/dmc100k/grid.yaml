# Each run has the weights of `pixelrl train --preset dmc100k --task NAME --seed N`: the other settings only save time.
base: {preset: dmc100k, eval-every: 0, log-images: false, threads: 2}
grid:
  seed: [31, 32, 33, 37, 38, 39]
  task: [walker-walk, finger-spin, cheetah-run, reacher-easy, ball_in_cup-catch, cartpole-swingup]
exclude:
  - {task: [walker-walk, finger-spin, cheetah-run, reacher-easy], seed: [37, 38, 39]}
  - {task: [ball_in_cup-catch, cartpole-swingup], seed: [31, 32, 33]}
