# The 31 tasks that ../twenty_tasks leaves out.
# Each run has the weights of `pixelrl train --task NAME` with the last three settings: the others only save time.
base: {eval-every: 100k, log-images: false, threads: 1, seed: 43, value-optimiser: same, lr: 0.001}
grid:
  task:
    - point_mass-easy
    - fish-upright
    - fish-swim
    - swimmer-swimmer6
    - point_mass-hard
    - cartpole-two_poles
    - lqr-lqr_2_1
    - acrobot-swingup_sparse
    - swimmer-swimmer15
    - cartpole-three_poles
    - lqr-lqr_6_2
    - manipulator-bring_ball
    - manipulator-bring_peg
    - manipulator-insert_ball
    - manipulator-insert_peg
    - stacker-stack_2
    - stacker-stack_4
    - quadruped-escape
    - quadruped-fetch
    - humanoid-walk
    - humanoid-run
    - humanoid-run_pure_state
    - humanoid_CMU-stand
    - humanoid_CMU-walk
    - humanoid_CMU-run
    - dog-walk
    - dog-trot
    - dog-run
    - dog-fetch
    - dog-stand
    - humanoid-stand
