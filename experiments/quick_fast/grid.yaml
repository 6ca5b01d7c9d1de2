# Each run has the weights of `pixelrl train --render quick --render-size 84 --task NAME --seed N`.
base: {render: quick, render-size: 84, eval-every: 100k, log-images: false, threads: 1}
grid:
  seed: [21]
  task: [cartpole-swingup, ball_in_cup-catch, finger-spin, reacher-easy, cheetah-run, walker-walk]
