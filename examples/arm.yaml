task: gym:arm:Arm-v0
camera: gripperPOV  # on the wrist
image-size: 32
frame-stack: 1
discount: 0.9  # success is about 15 steps away
temperature: 0.005  # the usual 0.05 would outweigh a rare reward
lr: 0.001  # with the default rate and value optimiser, fine-tuning takes several times as many steps
value-optimiser: same
updates-per-step: 2
update-every: 4
frames: 8k
eval-episodes: 50
eval-every: 0
