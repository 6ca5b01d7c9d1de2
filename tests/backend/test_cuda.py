import json
import subprocess

import numpy as np
import pytest
import torch
from helpers import CARTPOLE, PIXELRL, QUICK, SAME, apply, flags, for_agent
from toys import Spot

import pixelrl
from pixelrl.augment.compose import CATALOGUE
from pixelrl.settings.agents import AGENTS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_CUDA = QUICK | {"device": "cuda", "precision": "auto"}


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_learns_and_resumes(agent):
    settings = for_agent(agent, **ON_CUDA) | ({"frames": 1000} if agent == "ppo" else {})
    run = pixelrl.train(**settings | {"frames": 200}).out
    assert pixelrl.train(**settings, out=run, resume=True).score > 3.5
    assert (
        json.loads((run / "meta.json").read_text())["updates"]
        == f"{'PyTorch' if agent == 'ppo' else 'torch.compile'}, as a CUDA graph"
    )


@pytest.mark.parametrize("name", CATALOGUE)
def test_augmentations_agree_with_the_cpu(name):
    result = apply(f"{name}(p=1)", SAME.cuda())
    assert result.is_cuda
    assert (result.cpu().int() - apply(f"{name}(p=1)").int()).abs().max() <= 1


def test_mujoco_renders_on_the_card_and_pictures_are_logged(tmp_path):
    settings = CARTPOLE | {"device": "cuda", "log_images": True, "strong_aug": "cutout", "out": "run"}
    subprocess.run([*PIXELRL, "train", *flags(settings)], check=True)
    assert "NVIDIA" in json.loads((tmp_path / "run/meta.json").read_text())["renderer"]
    assert (tmp_path / "run/samples.png").exists()


def test_a_run_goes_on_without_the_card():
    run = pixelrl.train(**for_agent("tqc", **ON_CUDA) | {"frames": 300}).out
    assert pixelrl.train(out=run, resume=True, device="cpu", frames=400, allow_imports=True).score > 3.5
    env = Spot()
    frame = env.reset(seed=0)[0]
    assert np.sign(pixelrl.load(run).act(frame)[0]) == env.side
