"""Your own MuJoCo scene, as a task of dm_control's: python own_scene.py [FRAMES]"""

import sys
from pathlib import Path

import numpy as np
from dm_control import mujoco
from dm_control.rl import control
from dm_control.suite import base

import pixelrl

SCENE = Path(__file__).with_suffix(".xml")


class ReachTheGoal(base.Task):
    def initialize_episode(self, physics):
        physics.data.qpos[:] = self.random.uniform(-0.4, 0.4, 2)  # drawing from self.random makes a resume exact
        physics.data.mocap_pos[0, :2] = self.random.uniform(-0.4, 0.4, 2)

    def get_observation(self, physics):
        """The agent sees pixels. These are for --vectors and --obs state."""
        return {"to_goal": physics.data.mocap_pos[0, :2] - physics.data.qpos, "velocity": physics.velocity()}

    def get_reward(self, physics):
        return np.exp(-5 * np.linalg.norm(self.get_observation(physics)["to_goal"]))


def ball_and_goal():
    physics = mujoco.Physics.from_xml_path(str(SCENE))
    return control.Environment(physics, ReachTheGoal(), time_limit=2.5, control_timestep=0.05)


if __name__ == "__main__":
    result = pixelrl.train(ball_and_goal, render="quick", frames=sys.argv[1] if sys.argv[1:] else "5k")
    shifted = pixelrl.evaluate(result.out, ball_and_goal, shift="camera:0.2", episodes=3)
    print(f"score {result.score:.1f} of 50, and {shifted.score:.1f} with the camera moved")
