# The tasks that were scored with two values that are not the default.
# Each run has the weights of `pixelrl train --task NAME` with the last three settings: the others only save time.
base: {eval-every: 100k, log-images: false, threads: 1, seed: 43, value-optimiser: same, lr: 0.001}
grid:
  task:
    - swimmer-swimmer6
    - point_mass-hard
    - cartpole-two_poles
    - lqr-lqr_2_1
    - acrobot-swingup_sparse
    - cartpole-three_poles
    - lqr-lqr_6_2
    - manipulator-bring_ball
    - stacker-stack_2
    - dog-stand
    - manipulator-bring_peg
    - manipulator-insert_ball
