# At this budget the quicker agents have learned to balance the pole, and the slower have not.
base: {task: cartpole-balance, frames: 60k, lr-decay-frames: 60k, eval-every: 0, log-images: false}
grid:
  seed: [1, 2, 3]
arms:
  tqc: {agent: tqc}
  sac: {agent: sac}
  td3: {agent: td3}
  ddpg: {agent: ddpg}
  qr-sac: {agent: qr-sac}
  qr-td3: {agent: qr-td3}
  qr-ddpg: {agent: qr-ddpg}
  sac-v: {agent: sac-v}
  qr-dqn: {agent: qr-dqn}
  rbf-dqn: {agent: rbf-dqn}
  ppo: {agent: ppo}
  # A cartpole has one actuator, which a team cannot share.
  maddpg: {agent: maddpg, task: walker-stand}
  tqc beside maddpg: {agent: tqc, task: walker-stand}
