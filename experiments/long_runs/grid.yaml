# Each run has the weights of `pixelrl train --task NAME --frames 3000k --seed 83`.
base: {frames: 3000k, eval-every: 200k, log-images: false, threads: 2, seed: 83}
grid:
  task: [walker-run, quadruped-run, cheetah-run, hopper-hop, quadruped-walk, acrobot-swingup]
