# Each run is `pixelrl train --task NAME --seed N`, which takes two threads.
base: {threads: 2}
grid:
  task: [cartpole-swingup, ball_in_cup-catch, finger-spin, reacher-easy, cheetah-run, walker-walk]
  seed: [7, 8, 9]
