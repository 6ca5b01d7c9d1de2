"""The replay and the augmentations alone, inside your own loop: python own_loop.py"""

from own_environment import Homing

import pixelrl

env = Homing()
augment = pixelrl.augmentation("shift+cutout(p=0.5)")
replay = pixelrl.FrameReplay((32, 32, 3), action_size=2, capacity=10_000, n_step=3, views=2, augment=augment)

for episode in range(5):
    frame, _ = env.reset(seed=episode)
    replay.start(frame)
    terminated = truncated = False
    while not (terminated or truncated):
        action = env.action_space.sample()
        frame, reward, terminated, truncated, _ = env.step(action)
        replay.add(action, reward, frame, terminated)

batch = replay.sample(64)  # your target is batch.reward + batch.discount * value(batch.next_obs[view])
print(list(batch.obs.shape), batch.obs.dtype, list(batch.reward.shape))
