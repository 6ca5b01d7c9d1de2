# pixelrl ablate examples/study/grid.yaml --out study
base: {preset: ablation, log-images: false}
grid:
  seed: [1, 2, 3]
  task: [cartpole-swingup, reacher-easy, cheetah-run]
  aug: [none, shift, cutout, jitter, rotate, conv]
