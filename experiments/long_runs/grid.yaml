# These runs have a long run's batch, and a shorter run's other values.
base: {frames: 3000k, eval-every: 200k, log-images: false, threads: 2, seed: 83, lr: 0.002, aug-until: 0, entropy-fall: 0}
grid:
  task: [walker-run, quadruped-run, cheetah-run, hopper-hop, quadruped-walk, acrobot-swingup]
