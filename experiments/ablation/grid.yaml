# Each arm changes one part of pixelrl 0.1's fast recipe. The runs are short, and their seeds are not the reported ones.
base:
  frames: 60k
  lr-decay-frames: 60k
  eval-every: 10k
  checkpoint-every: 0
  log-images: false
  lr: 1.5e-3
  n-step: 2
  target-entropy: -0.5
  updates-per-step: 0.667
  discount: 0.95
  tau: 0.2
  drop-quantiles: 1
  replay-capacity: 40k
  episode-starts: 1
  noise-hold: 1
tasks:
  cartpole-swingup: {updates-per-step: 1.333}
grid:
  task: [cartpole-swingup, ball_in_cup-catch, walker-walk]
  seed: [11, 12]
arms:
  float32: {precision: float32}
  bfloat16: {precision: bfloat16}
  summed rewards: {precision: float32, average-reward: false}
