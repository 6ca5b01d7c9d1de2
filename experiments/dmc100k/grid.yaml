# Each run has the weights of `pixelrl train --preset dmc100k --task NAME --seed N`: the other two settings only save time.
base: {preset: dmc100k, eval-every: 0, log-images: false}
grid:
  seed: [31, 32, 33]
  task: [walker-walk, finger-spin, cheetah-run, reacher-easy, ball_in_cup-catch, cartpole-swingup]
