task: gym:arm:Arm-v0
camera: gripperPOV  # on the wrist
image-size: 32
frame-stack: 1
discount: 0.9  # success is about 15 steps away
temperature: 0.005  # the usual 0.05 would outweigh a rare reward
updates-per-step: 2
update-every: 4
frames: 8k
eval-episodes: 50
eval-every: 0
