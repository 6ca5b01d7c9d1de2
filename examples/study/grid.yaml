# Short runs, so that 45 take under an hour of one core.
base:
  frames: 24k
  lr-decay-frames: 24k
  warmup-frames: 2k
  eval-every: 0
  eval-episodes: 5
  eval-shifts: [colour, background, camera, light]
  # The figures beside this file are for these values, which are not the preset's.
  encoder-channels: 16
  latent-weight: 0.3
  prediction-weight: 1
  batch-size: 64
  lr: 0.002
  n-step: 3
  updates-per-step: 0.8
  update-every: 1
  actor-every: 2
  quantiles: 16
  target-entropy: -2
  discount: 0.95
  tau: 0.2
  drop-quantiles: 1
  replay-capacity: 40k
  episode-starts: 1
  noise-hold: 1
tasks:
  walker-stand: {updates-per-step: 0.4}
grid:
  seed: [1, 2, 3]
  task: [cartpole-swingup, cartpole-balance, walker-stand]
  aug: [none, shift, crop, cutout, overlay]
