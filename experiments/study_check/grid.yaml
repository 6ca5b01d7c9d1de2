# Three arms of examples/study, on the papers' benchmark. All tasks have the values that it gives the cheetah.
base:
  preset: dmc100k
  eval-every: 0
  log-images: false
  optimiser: adam
  hidden-size: 256
  next-obs-aug: independent
  recall-weight: 0
  target-entropy: -1
  n-step: 3
  noise-hold: 16
grid:
  task: [cartpole-swingup, reacher-easy, cheetah-run]
  seed: [31, 32, 33]
arms:
  none: {aug: none}
  shift: {aug: shift(pad=2)}
  jitter: {aug: jitter}
exclude:
  - {arm: jitter, task: cheetah-run}
