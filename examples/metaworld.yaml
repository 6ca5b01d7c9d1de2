# Meta-World's own benchmark. pip install --no-deps metaworld==3.1.2
# pixelrl train --config metaworld.yaml --env-args env_name=soccer-v3
task: gym:metaworld:Meta-World/MT1
camera: corner2
action-repeat: 2
frames: 500k
render: traced
# The hand and the object are a few pixels near the middle of the picture. At 32 px the soccer ball is lost.
render-size: 96
image-size: 48
fovea: 2
last-actions: 3
# A task takes a third of an episode. The rest would only show the hand waiting.
episode-starts: 3
# A step moves the hand so little that it takes several to find the object, or to change the reward.
noise-hold: 8
n-step: 4
target-entropy: 0
discount: 0.95
updates-per-step: 0.5
eval-episodes: 50
eval-every: 0
