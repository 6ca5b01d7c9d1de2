# Each run is `pixelrl train --task NAME --seed N`.
grid:
  task: [cartpole-swingup, ball_in_cup-catch, finger-spin, reacher-easy, cheetah-run, walker-walk]
  seed: [4, 5, 6]
