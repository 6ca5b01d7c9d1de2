# With six_tasks, these are the twenty that papers report.
base: {eval-every: 100k, log-images: false}
grid:
  seed: [7]
  task: [acrobot-swingup, cartpole-balance, cartpole-balance_sparse, cartpole-swingup_sparse, finger-turn_easy,
    finger-turn_hard, hopper-hop, hopper-stand, pendulum-swingup, quadruped-run, quadruped-walk, reacher-hard,
    walker-run, walker-stand]
