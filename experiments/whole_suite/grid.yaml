# The tasks that ../twenty_tasks leaves out.
# Each run has the weights of `pixelrl train --task NAME --seed 43`: the other settings only save time.
base: {eval-every: 100k, log-images: false, threads: 1, seed: 43}
grid:
  task:
    - swimmer-swimmer15
    - manipulator-insert_peg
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
    - humanoid-stand
    - fish-swim
    - point_mass-easy
    - fish-upright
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
