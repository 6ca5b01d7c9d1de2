# The tasks and seeds on which the recipe is tuned. Report scores on other seeds.
base:
  eval-every: 25k
  checkpoint-every: 100k
  log-images: false
grid:
  task: [finger-turn_easy, finger-turn_hard, walker-walk, walker-run, quadruped-walk, cartpole-swingup, reacher-easy]
  seed: [101, 102]
