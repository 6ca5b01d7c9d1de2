# Each run has the weights of `pixelrl train --preset dmc100k --render quick --task NAME --seed N`.
base: {preset: dmc100k, render: quick, log-images: false, threads: 1}
grid:
  seed: [31, 32, 37, 38]
  task: [cartpole-swingup, ball_in_cup-catch, finger-spin, reacher-easy, cheetah-run, walker-walk]
exclude:
  - {task: [finger-spin, reacher-easy, cheetah-run, walker-walk], seed: [37, 38]}
  - {task: [cartpole-swingup, ball_in_cup-catch], seed: [31, 32]}
