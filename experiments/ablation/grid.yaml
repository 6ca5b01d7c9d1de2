# Each arm changes one part of the fast recipe. The runs are short, and their seeds are not the reported ones.
base: {frames: 60k, lr-decay-frames: 60k, eval-every: 10k, checkpoint-every: 0, log-images: false}
grid:
  task: [cartpole-swingup, ball_in_cup-catch, walker-walk]
  seed: [11, 12]
arms:
  float32: {precision: float32}
  bfloat16: {precision: bfloat16}
  summed rewards: {precision: float32, average-reward: false}
