"""What a stranger meets: the public names, the examples, the docs and the benchmark."""

import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers import CARTPOLE, ROOT, TINY, flags, weights
from safetensors.torch import load_file

import pixelrl
from pixelrl import extend
from pixelrl.bench import baseline, compare, peer
from pixelrl.cli.parser import parse
from pixelrl.settings.agents import AGENTS

NEEDS_MORE = "metaworld.yaml|--executor|CarRacing|--gb-data|--reference"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_the_public_names_are_promised():
    def arguments(thing):
        return " ".join(inspect.signature(thing).parameters)

    assert {
        name: arguments(getattr(pixelrl, name))
        for name in set(pixelrl.__all__) - {"InputError", "TrainingError", "Policy", "Callback"}
    } == {
        "train": "task out resume config allow_imports callbacks task_name settings",
        "Recorder": "env path frames_per_second settings",
        "Result": "out score frames seconds",
        "load": "run allow_imports",
        "make_env": "run env shift backgrounds gb_data allow_imports",
        "evaluate": "run env shift episodes backgrounds gb_data render video allow_imports",
        "augmentation": "expression",
        "FrameReplay": "frame_shape action_size capacity frame_stack n_step discount views augment seed device",
        "Batch": "obs action reward discount next_obs strong_obs state next_state future last_action",
    }
    methods = {
        f"{kind.__name__}.{name}": arguments(method)
        for kind in (pixelrl.Policy, pixelrl.FrameReplay)
        for name, method in vars(kind).items()
        if not name.startswith("_")
    }
    assert methods == {
        "Policy.reset": "self",
        "Policy.act": "self pixels last_action",
        "FrameReplay.start": "self frame",
        "FrameReplay.add": "self action reward next_frame terminated",
        "FrameReplay.sample": "self batch_size",
    }
    bases = {"Agent", "TQC", "PPO", "Auxiliary"}
    assert {name: arguments(getattr(extend, name)) for name in set(extend.__all__) - bases} == {
        "Stateful": "state_size",
        "acts_with": "names",
        "recordable": "code",
        "CriticLoss": "loss metrics features next_features errors",
        "Needs": "future_steps one_draw priority demonstration_share",
        "Head": "layout outputs action_size members depth values",
        "bootstrap": "reward discount atoms",
        "info_nce": "predicted actual temperature",
        "quantile_huber": "quantiles atoms",
        "setting": "default meaning low high extra",
        "squared_error": "values targets",
    }
    assert issubclass(pixelrl.InputError, ValueError) and issubclass(pixelrl.TrainingError, RuntimeError)


@pytest.mark.parametrize("arguments", ["--help", "train --help", "train --task nope", "list tasks"])
def test_help_and_slips_do_not_wait_for_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "pixelrl", *arguments.split()]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert "pixelrl.cli.parser" in imported and not re.search(r"\| +torch$", imported, re.MULTILINE)


def test_train_py_works_beside_a_users_encoders_py():
    Path("encoders.py").write_text("raise SystemExit('imported')")
    assert "at 400 frames" in python(ROOT / "train.py", *flags(CARTPOLE))


@pytest.mark.parametrize("example", ["own_augmentation", "own_encoder", "own_agent", "own_auxiliary", "own_lookahead"])
def test_a_plug_in_example_changes_the_weights(cli, example):
    """Against a run without it, or for a network of its own, against its start."""
    text = Path(shutil.copy(ROOT / f"examples/{example}.py", ".")).read_text()
    command = shlex.split(re.search(r'pixelrl (train .*)"""', text)[1])
    assert cli(*command, *flags(CARTPOLE | {"log_images": True, "snapshot_every": 200}), "--out", "own")[0] == 0
    own_network = example in ("own_encoder", "own_agent")
    other = load_file(min(Path("own/snapshots").iterdir())) if own_network else weights(pixelrl.train(**CARTPOLE).out)
    assert all(not torch.equal(tensor, other[name]) for name, tensor in weights(Path("own")).items())


def test_the_script_examples():
    assert re.match(r"score [\d.]+ of 30", python(ROOT / "examples/own_environment.py", "330"))
    assert python(ROOT / "examples/own_loop.py") == "[2, 64, 3, 32, 32, 3] torch.uint8 [64, 1]\n"


def test_the_settings_page_is_made_from_the_code():
    assert (ROOT / "docs/settings.md").read_text() == python(ROOT / "scripts/write_settings_doc.py")


def assert_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], f"{link}#{anchor}"


@pytest.mark.parametrize("page", ["CHANGELOG.md", "experiments/README.md"])
def test_the_other_pages_links_lead_somewhere(page):
    assert_links_lead_somewhere(ROOT / page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_run_and_its_links_lead_somewhere(cli, page, request):
    """With tiny budgets. Those for a cluster, the benchmark, or another package's tasks or data are only parsed."""
    text, tiny = page.read_text(), TINY | {"max_episode_frames": 40}
    assert_links_lead_somewhere(page)
    if page.name in ("augmentations.md", "tutorial.md"):  # the other pages start real workers and draw the figures
        request.getfixturevalue("in_this_process")
    if page.name == "reports.md":  # which goes on from a study that another page makes
        pixelrl.train(**CARTPOLE, out="study/run")
    if page.name == "robot.md":
        pytest.importorskip("metaworld")
        for path in ROOT.glob("examples/arm.*"):
            shutil.copy(path, ".")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "yaml":
            Path(block.split()[1]).write_text(block)
        elif language == "python":
            exec(re.sub(r"frames=[\d_]+", f"frames=80, **{tiny}", block), {})
        for line in re.findall(r"^python (arm.py .*)", block, re.MULTILINE):
            assert "has 20 demonstrations" in python(*line.split())
        for line in re.findall(r"^pixelrl (.*)", block, re.MULTILINE):
            command = shlex.split(line, comments=True)
            options = parse(command)
            if command[0] == "train":
                command += flags(tiny | {"frames": 80})
            if command[0] == "ablate" and options.grid.exists():
                assert cli("ablate", options.grid, "--dry-run")[0] == 0
                grid = {"base": tiny | {"frames": 80}, "grid": {"aug": ["none", "shift"]}}
                options.grid.write_text(yaml.safe_dump(grid))
            if command[0] != "bench" and not re.search(NEEDS_MORE, line):
                status, printed = cli(*command)
                assert status == 0, f"{line}: {printed}"


def test_the_benchmark_reports_every_part(cli, monkeypatch):
    assert compare.VARIANTS.keys() > AGENTS.keys() and len(compare.AUGMENTATIONS) == 20
    monkeypatch.setattr(
        compare, "VARIANTS", {"sac": compare.VARIANTS["sac"], "crowd": {"agent": "maddpg", "members": 9}}
    )
    monkeypatch.setattr(compare, "AUGMENTATIONS", {"jitter": compare.AUGMENTATIONS["jitter"]})
    parts = ("baseline", "fast", "agents", "augmentations")
    status, text = cli("bench", "--rounds", 1, "--seconds", 0.01, "--threads", 1, "--only", *parts)
    assert status == 0 and "T, the baseline's seconds" in text
    figures = json.loads(Path("bench.json").read_text())
    results = figures["contestants"]
    assert len(results) == 5 and all(result["frames_per_second"][0] > 0 for result in results.values())
    speeds = [results[name]["frames_per_second"][0] for name in ("pixelrl drqv2", "plain DrQ-v2")]
    assert results["pixelrl drqv2"]["times_rival"] == [speeds[0] / speeds[1]]
    profile = results["pixelrl fast, 200k replay"]["profile"]
    assert all(profile[f"{part}_us"] > 0 for part in ("physics", "rendering", "sampling", "augmentation", "update"))
    assert figures["agents"]["sac"]["times_default"][0] > 0 and "crowd is left out" in text
    assert figures["augmentations"]["jitter"]["ms"][0] > 0


def test_the_benchmarks_deep_encoder_sees_more_different_frames_than_a_batch_has():
    config = compare.contestants({"render": "lean", "image_size": 32}, ["baseline"])["pixelrl drqv2"]
    contestant = compare.Ours(config.changed(batch_size=16, replay_capacity=600))
    with contestant.cleanup:
        ring = contestant.trainer.learner.feed.ring
        assert len(ring.read(ring.written - 200, ring.written)["frames"].unique(dim=0)) > 16
        assert contestant.cycle() == baseline.STEPS_PER_UPDATE * baseline.REPEAT


def test_the_benchmarks_peer_trains_at_the_sizes_of_its_rival(monkeypatch):
    rival = compare.contestants({}, ["peer"])["pixelrl TQC"]
    assert (rival.batch_size, rival.image_size, rival.hidden_size) == (baseline.BATCH, baseline.SIZE, baseline.HIDDEN)
    monkeypatch.setattr(baseline, "BATCH", 4)
    contestant = peer.Peer("cartpole-swingup", torch.device("cpu"))
    assert contestant.cycle() == baseline.STEPS_PER_UPDATE * baseline.REPEAT and contestant.model._n_updates > 0


def test_the_pretrained_example_trains_its_head_and_leaves_its_backbone_as_it_came(cli):
    transformers = pytest.importorskip("transformers")
    shutil.copy(ROOT / "examples/pretrained_encoder.py", ".")
    run = pixelrl.train(**CARTPOLE, encoder="pretrained_encoder:FrozenResNet", snapshot_every=200).out
    first, last = load_file(min((run / "snapshots").iterdir())), weights(run)
    published = transformers.ResNetModel.from_pretrained("microsoft/resnet-50").state_dict()
    kept = {name.partition("backbone.")[2]: tensor for name, tensor in last.items() if "backbone." in name}
    assert len(kept) > 50 and all(torch.equal(tensor, published[name]) for name, tensor in kept.items())
    assert not torch.equal(first["encoder.module.head.0.weight"], last["encoder.module.head.0.weight"])
    assert cli("eval", run, "--allow-imports")[0] == 0
