# Five hard tasks, each for three times its default budget. The base's settings only save time.
base: {eval-every: 300k, log-images: false}
grid:
  seed: [22]
  task: [quadruped-walk, finger-turn_hard, walker-run, finger-turn_easy, walker-walk]
tasks:
  quadruped-walk: {frames: 2400k}
  finger-turn_hard: {frames: 3000k}
  walker-run: {frames: 2400k}
  finger-turn_easy: {frames: 2100k}
  walker-walk: {frames: 2100k}
