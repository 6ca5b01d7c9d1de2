# Each run has the weights of `pixelrl train --task NAME --seed N`: these two settings only save time.
base: {eval-every: 100k, log-images: false}
grid:
  seed: [21, 22]
  task:
    - reacher-hard
    - quadruped-walk
    - hopper-stand
    - walker-walk
    - finger-spin
    - cheetah-run
    - reacher-easy
    - cartpole-swingup
    - ball_in_cup-catch
    - finger-turn_hard
    - acrobot-swingup
    - cartpole-balance
    - cartpole-balance_sparse
    - cartpole-swingup_sparse
    - finger-turn_easy
    - hopper-hop
    - pendulum-swingup
    - quadruped-run
    - walker-run
    - walker-stand
