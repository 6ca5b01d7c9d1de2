# Each run has the weights of `pixelrl train --task NAME --seed SEED`: the first two settings only save time.
base: {eval-every: 200k, log-images: false, threads: 2}
grid:
  seed: [81, 82]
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
