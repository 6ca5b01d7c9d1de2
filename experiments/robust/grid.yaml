# Each preset at its own budget. `make shift-figures` then scores the policies under the shifts.
base: {eval-every: 100k, log-images: false}
grid:
  seed: [21, 22]
  task: [walker-walk, cartpole-swingup, ball_in_cup-catch]
arms:
  fast: {preset: fast}
  robust: {preset: robust}
