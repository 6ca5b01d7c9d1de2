# Each arm takes one part out of the fast recipe. The runs are short, and their seeds are not the reported ones.
base: {frames: 60k, lr-decay-frames: 60k, eval-every: 10k, checkpoint-every: 0, log-images: false}
grid:
  task: [cartpole-swingup, ball_in_cup-catch, walker-walk]
  seed: [11, 12]
arms:
  default: {}
  float32: {precision: float32}
  summed rewards: {average-reward: false}
  no layer norm: {layer-norm: false}
