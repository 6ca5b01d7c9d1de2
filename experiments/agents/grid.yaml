# Short runs: enough to tell learning from none, and not to rank the agents. The figures are from pixelrl 0.1's recipe.
base: {task: cartpole-swingup, frames: 20k, lr-decay-frames: 20k, eval-every: 0, log-images: false}
grid:
  seed: [1, 2, 3]
arms:
  tqc: {agent: tqc, warmup-frames: 2k}
  sac: {agent: sac, warmup-frames: 2k}
  td3: {agent: td3, warmup-frames: 2k}
  ddpg: {agent: ddpg, warmup-frames: 2k}
  qr-sac: {agent: qr-sac, warmup-frames: 2k}
  qr-td3: {agent: qr-td3, warmup-frames: 2k}
  qr-ddpg: {agent: qr-ddpg, warmup-frames: 2k}
  sac-v: {agent: sac-v, warmup-frames: 2k}
  qr-dqn: {agent: qr-dqn, warmup-frames: 2k}
  rbf-dqn: {agent: rbf-dqn, warmup-frames: 2k}
  ppo: {agent: ppo, frames: 100k, lr-decay-frames: 100k}
  maddpg: {agent: maddpg, task: walker-stand, warmup-frames: 2k}
