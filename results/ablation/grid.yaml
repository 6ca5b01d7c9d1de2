# Each arm takes one part out of the fast recipe. The runs are short, and their seeds are not the reported ones.
base: {frames: 60k, lr-decay-frames: 60k, quantiles: 16, eval-every: 0, checkpoint-every: 0, log-images: false}
grid:
  task: [cartpole-swingup, ball_in_cup-catch, walker-walk]
  seed: [11, 12]
arms:
  default: {eval-every: 15k}
  float32: {eval-every: 15k, precision: float32}
  no prediction: {prediction-weight: 0}
  no decay: {lr-decay-frames: 0}
  summed rewards: {average-reward: false}
  no bursts: {update-every: 1}
