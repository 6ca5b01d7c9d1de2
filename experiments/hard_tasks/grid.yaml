# These runs have a long run's batch, and a shorter run's other values.
base: {eval-every: 250k, log-images: false, seed: 45, lr: 0.002, aug-until: 0, entropy-fall: 0}
grid:
  task: [dog-stand, humanoid-stand]
tasks:
  dog-stand: {frames: 2000k, threads: 1}
  humanoid-stand: {frames: 3000k, threads: 2}
