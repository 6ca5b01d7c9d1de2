# pixelrl ablate experiments/robust/grid.yaml --out runs/robust
# pixelrl eval runs/robust --shift color_hard video_easy video_hard --gb-data DATA
base: {preset: robust, eval-every: 0, log-images: false}
grid:
  seed: [51, 52]
  task: [cartpole-swingup, finger-spin, walker-walk, ball_in_cup-catch, walker-stand]
