# Four more of the tasks that DrQ-v2 calls easy. The fast recipe was not tuned on them.
base: {threads: 2}
grid:
  task: [cartpole-balance, pendulum-swingup, hopper-stand, walker-stand]
  seed: [1]
