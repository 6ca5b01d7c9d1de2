# Each run has the weights of `pixelrl train --task NAME --seed N`: the first two settings only save time.
# With `--workers 1` on an idle machine, its seconds are those of that command too.
base: {eval-every: 100k, log-images: false, threads: 2}
grid:
  seed: [21, 22]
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
