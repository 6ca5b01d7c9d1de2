# The tasks and seeds on which the recipe is tuned. Report scores on other seeds.
base:
  eval-every: 25k
  checkpoint-every: 100k
  log-images: false
grid:
  task: [acrobot-swingup, cheetah-run, hopper-hop, quadruped-run, quadruped-walk, walker-run, finger-turn_easy, reacher-easy]
  seed: [101, 102]
