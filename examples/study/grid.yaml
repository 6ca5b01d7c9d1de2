base:
  frames: 150k
  eval-every: 50k
  log-images: false
grid:
  seed: [1, 2, 3]
  task: [cartpole-swingup, ball_in_cup-catch, walker-walk]
arms:
  none: {aug: none}
  shift: {aug: shift}
  crop: {aug: crop}
  jitter: {aug: jitter}
  robust: {preset: robust}
