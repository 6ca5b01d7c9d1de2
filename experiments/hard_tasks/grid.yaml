# Each run has the weights of `pixelrl train --task NAME --seed 45` with its budget as `--frames`.
base: {eval-every: 250k, log-images: false, seed: 45}
grid:
  task: [dog-stand, humanoid-stand]
tasks:
  dog-stand: {frames: 2000k, threads: 1}
  humanoid-stand: {frames: 3000k, threads: 2}
