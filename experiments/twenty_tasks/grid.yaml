# Each run has the weights of `pixelrl train --task NAME --seed N`: the first two settings only save time.
base: {eval-every: 100k, log-images: false, threads: 1, seed: 41}
# Seed 41 had a part in choosing these tasks' values.
tasks:
  quadruped-walk: {seed: 42}
  walker-stand: {seed: 42}
  cartpole-balance: {seed: 42}
grid:
  task:
    - finger-turn_hard
    - quadruped-walk
    - walker-walk
    - finger-turn_easy
    - walker-run
    - cartpole-swingup
    - ball_in_cup-catch
    - finger-spin
    - reacher-easy
    - cheetah-run
    - hopper-stand
    - quadruped-run
    - reacher-hard
    - acrobot-swingup
    - cartpole-swingup_sparse
    - hopper-hop
    - pendulum-swingup
    - walker-stand
    - cartpole-balance
    - cartpole-balance_sparse
