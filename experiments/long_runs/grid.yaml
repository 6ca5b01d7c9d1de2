# Each run has the weights of `pixelrl train --task NAME --frames 3000k --seed 84`.
# The rows of seed 83 also had lr: 0.002, aug-until: 0 and entropy-fall: 0.
base: {frames: 3000k, eval-every: 200k, log-images: false, threads: 2, seed: 84}
grid:
  task: [walker-run, cheetah-run, quadruped-run, hopper-hop, quadruped-walk, acrobot-swingup]
