# The run has the weights of `pixelrl train --task dog-stand --frames 2000k --seed 45`.
base: {frames: 2000k, eval-every: 250k, log-images: false, threads: 1, seed: 45}
grid:
  task: [dog-stand]
