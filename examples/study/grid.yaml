# A quarter of the default budget, so that 45 runs take under an hour of one core.
base:
  frames: 24k
  lr-decay-frames: 24k
  warmup-frames: 2k
  eval-every: 0
  eval-episodes: 5
  eval-shifts: [colour, background, camera, light]
grid:
  seed: [1, 2, 3]
  task: [cartpole-swingup, cartpole-balance, walker-stand]
  aug: [none, shift, crop, cutout, overlay]
