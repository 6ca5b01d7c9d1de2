# The tasks that ../twenty_tasks and other_values.yaml leave out.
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
