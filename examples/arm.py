"""A simulated arm that is paid only for success, and a script that demonstrates its task.

pip install --no-deps metaworld==3.1.2
python arm.py push-v3 demonstrations/push-v0
pixelrl train --config arm.yaml --env-args name=push-v3 --demonstrations demonstrations/push-v0

docs/robot.md goes through it.
"""

import sys
import warnings
from pathlib import Path

import gymnasium
import yaml
from scipy.spatial.transform import Rotation

import pixelrl

FRAMES_IN_A_STEP = 4  # Meta-World runs at 80 Hz, and a real arm is driven at about 20
STEPS_IN_AN_EPISODE = 40
DEMONSTRATIONS = 20
KNOCK_METRES, KNOCK_DEGREES = (0.02, 0, 0), (10, 10, 20)


class Arm(gymnasium.Wrapper):
    """A task of Meta-World's. Success earns 1 and ends the episode, and all else earns 0."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, name, render_mode="rgb_array", camera_knocked=False):
        task = gymnasium.make(
            "metaworld:Meta-World/MT1", env_name=name, render_mode=render_mode, disable_env_checker=True
        )
        super().__init__(task)
        if camera_knocked:  # for fine-tuning
            camera = task.unwrapped.model.camera("gripperPOV")
            camera.pos0 += KNOCK_METRES
            turn = Rotation.from_rotvec(KNOCK_DEGREES, degrees=True).as_matrix()
            camera.mat0 = (camera.mat0.reshape(3, 3) @ turn).ravel()

    def step(self, action):
        for _ in range(FRAMES_IN_A_STEP):
            observation, _, _, truncated, info = self.env.step(action)
            if success := bool(info["success"]):
                break
        return observation, float(success), success, truncated, {"success": success}


gymnasium.register("Arm-v0", Arm, max_episode_steps=STEPS_IN_AN_EPISODE, disable_env_checker=True)


def demonstrate(name, folder, camera_knocked=False):
    """Meta-World's own script stands in for a person. It reads the simulator's state, which the agent never sees."""
    from metaworld.policies import ENV_POLICY_MAP

    warnings.filterwarnings("ignore", "Constant")  # the script warns whenever it moves at full speed
    script, settings = ENV_POLICY_MAP[name](), yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    arm = gymnasium.make("Arm-v0", name=name, camera_knocked=camera_knocked)
    with pixelrl.Recorder(arm, folder, camera=settings["camera"], image_size=settings["image-size"]) as env:
        attempts = successes = 0
        while successes < DEMONSTRATIONS:
            observation, _ = env.reset(seed=attempts)
            for _ in range(STEPS_IN_AN_EPISODE - 1):  # an episode that reached its time limit would be saved
                observation, _, success, _, _ = env.step(script.get_action(observation))
                if success:
                    break
            else:
                env.discard()
            attempts, successes = attempts + 1, successes + success
    print(f"{folder} has {successes} demonstrations, from {attempts} attempts.")


if __name__ == "__main__":
    demonstrate(sys.argv[1], sys.argv[2], camera_knocked="--camera-knocked" in sys.argv)
