from collections import defaultdict
from itertools import chain, product
from statistics import fmean
from typing import get_args

import pytest
from helpers import CARTPOLE, ROOT, flags
from hypothesis import given
from hypothesis import strategies as st

from pixelrl.build import memory
from pixelrl.errors import InputError
from pixelrl.settings.agents import AGENTS, FIELDS, RECORDS
from pixelrl.settings.conversion import typed
from pixelrl.settings.files import config_text, read_mapping
from pixelrl.settings.presets import BY_ADAM, BY_SOAP, FAST_LEARNS_LITTLE, PRESETS
from pixelrl.settings.resolve import resolve
from pixelrl.settings.scenes import SCENES
from pixelrl.settings.tasks import BUILT_IN_TASKS, SIX_TASKS, SUITE_TASKS
from pixelrl.storage.run_folder import read_config
from pixelrl.storage.settling import read_file
from pixelrl.support.files import read_rows

NUMBERS = [name for name, field in FIELDS.items() if field.annotation in (int, float)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("mes réglages") / "a b.yaml"

    def read(data):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return typed(read_mapping(path)[0])

    return read


def test_later_wins():
    assert resolve({"preset": "standard", "agent": "td3"}).target_noise == 0.2, "the agent"
    assert resolve({"agent": "tqc"}).quantiles == 32, "the preset"
    assert resolve({"agent": "ppo"}).lr != resolve({}).lr, "the preset for the agent"
    assert resolve({"preset": "drqv2", "task": "walker-walk"}).n_step == 1, "the preset for the task"
    assert resolve({"preset": "drqv2", "task": "walker-walk", "n_step": 5}).n_step == 5


def differences(config, other):
    ours, theirs = config.model_dump(), other.model_dump()
    return {name: ours[name] for name in ours.keys() & FIELDS.keys() if ours[name] != theirs[name]}


@pytest.mark.parametrize("task", ["cheetah-run", "hopper-hop", "reacher-hard", "pendulum-swingup", "fish-swim"])
def test_robust_is_fast_on_larger_frames_with_a_strong_view_that_begins_late(task):
    fast = resolve({"task": task})
    assert differences(resolve({"preset": "robust", "task": task}), fast) == {
        "preset": "robust",
        "image_size": 38,
        "strong_aug": "oneof(chroma_key(keep_floor=0.3),chroma_key(keep_floor=0.3),channel_mix)",
        "strong_on": "actor+critic",
        "strong_after": 0.4 * fast.frames,
        "invariance_weight": 2,
    }


def test_robust_has_dmcontrol_gbs_action_repeats():
    repeats = {"walker-walk": 4, "walker-stand": 4, "cartpole-swingup": 8, "ball_in_cup-catch": 4, "finger-spin": 2}
    assert {task: resolve({"preset": "robust", "task": task}).action_repeat for task in repeats} == repeats


def test_robust_without_its_strong_view_has_nothing_that_needs_one():
    config = resolve({"preset": "robust", "strong_aug": "none"})
    assert (config.strong_after, config.invariance_weight, config.strong_on) == (0, 0, "critic")


@pytest.mark.parametrize("task", SIX_TASKS)
def test_ablation_is_fast_on_fewer_frames_with_a_draw_for_each_observation(task):
    ablation = resolve({"preset": "ablation", "task": task})
    assert differences(ablation, resolve({"task": task, "fovea": 1, "last_actions": 0})) == {
        "preset": "ablation",
        "value_optimiser": "same",
        "lr": 1e-3,
        "frames": 60_000,
        "lr_decay_frames": 60_000,
        "eval_every": 20_000,
        "eval_episodes": 20,
        "render": "traced",
        "episode_starts": 1,
        "updates_per_step": ablation.action_repeat / 4,
        "next_obs_aug": "independent",
    }


def test_robust_keys_only_the_scenes_that_are_orange_on_blue():
    tasks = ("hopper-hop", "gym:Reacher-v5", "lift_brick")
    assert [resolve({"preset": "robust", "task": task}).strong_aug for task in tasks] == [
        "oneof(chroma_key(keep_floor=0.3),chroma_key(keep_floor=0.3),channel_mix)",
        "oneof(overlay,channel_mix)",
        "oneof(overlay,channel_mix)",
    ]


@pytest.mark.parametrize("without_a_strong_view", [{"agent": "ppo"}, {"obs": "state"}, {"state_critic": True}], ids=str)
def test_robust_is_refused_where_it_would_be_fast_by_another_name(without_a_strong_view):
    with pytest.raises(InputError, match="robust adds a strong view"):
        resolve({"preset": "robust"} | without_a_strong_view)


@pytest.mark.parametrize(("task", "repeat"), list(zip(SIX_TASKS, (8, 4, 2, 4, 4, 2), strict=True)))
def test_dmc100k_keeps_to_the_papers_protocol(task, repeat):
    config = resolve({"preset": "dmc100k", "task": task})
    assert (config.pixels, config.frames, config.action_repeat) == ("84 px stock", 100_000, repeat)
    assert (config.episode_starts, config.frame_stack, config.eval_episodes) == (1, 3, 10)
    assert (config.agent, config.momentum_encoder) == ("tqc", True)
    assert config.next_obs_aug == ("same" if task == "reacher-easy" else "independent")


def test_dmc100k_tells_tasks_apart_only_by_their_action_repeats_and_what_they_declare():
    recipes = defaultdict(set)
    for task, scene in SCENES.items():
        recipe = resolve({"preset": "dmc100k", "task": task}).model_dump(exclude={"task"})
        repeat = recipe.pop("action_repeat")
        assert (recipe.pop("updates_per_step"), recipe.pop("discount")) == (repeat / 4, 0.98 if repeat == 2 else 0.97)
        recipes[scene.follows_body, scene.alike_when_turned].add(str(recipe))
    assert [len(each) for each in recipes.values()] == [1, 1, 1]
    assert len(set.union(*recipes.values())) == 3


@pytest.mark.parametrize(("preset", "task"), list(product(PRESETS, ("gym:Reacher-v5", "lift_brick", "fish-swim"))))
def test_every_preset_takes_every_kind_of_task(preset, task):
    assert resolve({"preset": preset, "task": task}).task == task


@pytest.mark.parametrize(("preset", "agent"), sorted(set(product(PRESETS, AGENTS)) - {("robust", "ppo")}))
def test_a_written_config_reads_back_and_resolves_to_itself(tmp_path, preset, agent):
    config = resolve({"preset": preset, "agent": agent, "aug": "oneof(cutout, overlay(folder='a, b'))"})
    (path := tmp_path / "config.yaml").write_text(config_text(config))
    assert read_config(path) == config == resolve(read_file(path)[0])


def test_the_tables_name_only_real_settings():
    for preset in PRESETS.values():
        for settings in (preset.settings, *preset.agents.values(), *preset.tasks.values()):
            assert typed(settings) == settings and settings.keys() <= FIELDS.keys()


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("value", ["-99", "nan", "inf", "", "many", "true"])
def test_every_number_has_a_range(name, value):
    with pytest.raises(InputError, match=name):
        resolve({name: value})


@pytest.mark.parametrize("text", ["100000", "1e5", "1E+05", "100_000", "100k", "100K", "0.1M", "100000.0"])
def test_counts_as_people_type_them(read, text):
    assert read(f"frames: {text}") == {"frames": 100_000}


@pytest.mark.parametrize("name", ["ball_in_cup-catch", "ball_in_cup_catch", "Ball-In-Cup/Catch", "BALL_IN_CUP catch"])
def test_task_names_as_people_type_them(name):
    assert resolve({"task": name}).task == "ball_in_cup-catch"
    assert resolve({"task": "humanoid_cmu_run"}).task == "humanoid_CMU-run"


@given(
    st.integers(1, 10**6),
    st.floats(1e-9, 1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "  # é\n"]),
    st.sampled_from("-_"),
    st.sampled_from(["no", "false", "Off"]),
)
def test_files_as_people_save_them(read, frames, lr, encoding, newline, joiner, no):
    lines = [f"eval{joiner}every: {frames:_}", f"LR: {lr!r}", f"layer{joiner}norm: {no}", "eval_shifts: [none, Color]"]
    expected = {"eval_every": frames, "lr": lr, "layer_norm": False, "eval_shifts": "none,colour"}
    assert read(newline.join(lines).encode(encoding)) == expected


@given(st.binary(max_size=30) | st.text("seed:-[]{}&*!|>? \n\t1a,<'", max_size=30))
def test_any_file_is_read_or_refused(read, data):
    try:
        assert resolve(read(data)).model_dump().keys() <= {*FIELDS, *RECORDS}
    except InputError as error:
        assert str(error)


def test_a_pasted_no_break_space_is_a_space(read):
    assert read("seed:\N{NO-BREAK SPACE}3") == {"seed": 3}


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 11))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("eval-every: 1\nseed: 2\neval_every: 3", "'eval_every' is there twice, on lines 1 and 3"),
        ("seed: [1, 2]", "pixelrl ablate"),
        ("", "is empty"),
        ("seed:1", "space after the colon"),
        ("a: 1\n\tb: 2", "line 2"),
        ("frames: 100.000", "decimal or thousands"),
        ('replay_capacity: "100,200"', "a number has no comma"),
        ("frames: 100,000", "a number has no comma"),
        ("lr: 0,001", "a number has no comma"),
        ("frames: 100 000", "without commas or spaces"),
        ("frames: 2.5", "whole number"),
        ("format_version: 5", "Upgrade pixelrl"),
        ("seed: !!python/object/apply:os.getpid []", "one value"),
        (b"backgrounds: caf\xe9", "UTF-8"),
        (BOMB, "aliases written out"),
        (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 5000}]", "aliases written out"),
        ("a: &a [*a]", "recursive"),
        ("a: " + "[" * 600, "nested too deep"),
        ("#" * 200_000, "over 100,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --task cheeta-run", "'cheetah-run'"),
        ("train --agent tcq", "'tqc'"),
        ("train --preset fats", "'fast'"),
        ("train --aug jiter", "'jitter'"),
        ("train --bach-size 3", "'--batch-size'"),
        ("train --render stok", "'stock'"),
        ("train --eval-shifts ligth", "'light'"),
        ("train --eval-shifts video_hard", "src/env/data as --gb-data"),
        ("train --eval-shifts color_hard --gb-data nowhere", "color_hard.pt cannot be read"),
        ("train --init-from nothing", "no policy"),
        ("train --init-from a --encoder-from b", "Keep one"),
        ("train --eval-shifts color_hard:1", "no intensity"),
        ("train --train-shift colour+color_easy", "change the same thing"),
        ("train --train-backgrounds .", "needs a --train-shift"),
        ("train --train-shift light --task gym:Pendulum-v1", "Leave out --train-shift"),
        ("train --eval-shifts light:2", "from 0 to 1"),
        ("train --eval-shifts background --backgrounds nowhere", "no images"),
        ("train --drop-quantiles -1", "greater than or equal to 0"),
        ("train --quantiles 16 --drop-quantiles 16", "less than --quantiles"),
        ("train --agent sac --quantiles 8", "tqc, qr-sac"),
        ("train --agent ppo --n-step 3", "not an option of ppo"),
        ("train --obs state --aug jitter", "does not go with --obs state"),
        ("train --strong-aug crop", "keep the image's size"),
        ("train --strong-aug cutout --frames 10k --strong-after 10k", "before its strong view begins"),
        ("train --aug none --aug-until 10k", "does not go with --aug none"),
        ("train --preset standard --entropy-fall 1", "Give --lr-decay-frames"),
        ("train --strong-after 10k", "does not go with --strong-aug none"),
        ("train --invariance-weight 1", "does not go with --strong-aug none"),
        ("train --device cuda:9", "no device cuda:9"),
        ("train --camera 7", "1 or lookatcart"),
        ("train --config nothing.yaml", "Cannot read nothing.yaml"),
        ("train --encoder-from nothing", "no policy"),
        ("train --frames 1e9 --replay-capacity 1e9 --image-size 512", "would fit: --replay-capacity"),
        ("train --seed 42,123,456", "one value"),
        ("train --batch-size 64,128", "a number has no comma"),
        ("train cheetah-run", "--task"),
        ("trian", "'train'"),
        ("eval nothing", "no policy"),
        ("report nothing", "no runs"),
    ],
)
def test_a_slip_exits_2_and_leaves_nothing_behind(cli, tmp_path, arguments, message):
    status, text = cli(*arguments.split())
    assert status == 2 and message in text
    assert not list(tmp_path.iterdir())


def test_every_choice_is_accepted_in_any_case():
    for name, field in FIELDS.items():
        for choice in get_args(field.annotation):
            assert typed({name: choice.upper()}) == {name: choice}


@pytest.mark.parametrize(
    ("line", "file"), [("0::/jobs/7", "jobs/memory.max"), ("4:memory:/a", "memory/a/memory.limit_in_bytes")]
)
def test_a_containers_limit_counts(tmp_path, line, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("12345\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(line + "\n")
    assert memory.memory_limit(tmp_path, tmp_path / "cgroup") == 12345


def test_the_capacity_that_is_advised_does_fit(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 4 * 10**9)
    with pytest.raises(InputError) as refusal:
        memory.refuse_oversized_replay(resolve({"preset": "drqv2"}))
    advised = str(refusal.value).split("--replay-capacity ")[1].split(".")[0]
    assert 2e9 < memory.replay_bytes(resolve({"preset": "drqv2", "replay_capacity": advised})) < 3e9


@pytest.mark.parametrize("task", ["cartpole-swingup", "walker-walk"])
@pytest.mark.parametrize("repeat", [1, 2, 8])
def test_another_action_repeat_keeps_the_updates_for_each_frame(task, repeat):
    assert resolve({"task": task, "action_repeat": repeat}).updates_per_step / repeat == pytest.approx(1 / 8)
    assert resolve({"task": task, "action_repeat": repeat, "updates_per_step": 3}).updates_per_step == 3


def test_asking_for_the_prediction_turns_it_on_under_any_preset():
    assert resolve({"preset": "standard"}).prediction_weight == 0
    assert resolve({"preset": "standard", "auxiliary": "prediction"}).prediction_weight == 1


def test_asking_for_curl_brings_the_two_views_that_it_compares():
    assert resolve({}).views == 1 and resolve({"auxiliary": "prediction+curl"}).views == 2


def test_the_two_tuned_sets_of_values_name_the_same_settings_so_that_either_replaces_the_other():
    assert BY_ADAM.keys() == BY_SOAP.keys()


def test_td3_delays_its_actor_on_any_task():
    assert {resolve({"task": task, "agent": "td3"}).actor_every for task in ("gym:Pendulum-v1", "walker-run")} == {2}


def test_td3_delays_its_actor_under_a_preset_that_does_not():
    assert [resolve({"preset": "drqv2", "agent": agent}).actor_every for agent in ("td3", "ddpg")] == [2, 1]


def test_an_option_that_asks_for_nothing_is_accepted_by_any_agent():
    assert resolve({"agent": "ppo", "n_step": 1, "prediction_weight": 0}) == resolve({"agent": "ppo"})


def test_a_batch_that_cannot_fit_is_refused_at_the_start_with_one_that_would(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("pixelrl.build.memory.memory_limit", lambda: 16 * 10**9)
    monkeypatch.setattr("pixelrl.build.trainer.make_rehearsed_agent", None)  # which would take all of this machine's
    status, text = cli("train", "--batch-size", 65536, "--device", "cpu")
    assert status == 2 and 1024 <= int(text.split()[-1].rstrip(".\n")) < 32768
    assert not list(tmp_path.iterdir())


def test_drq_repeats_an_action_eight_times_only_for_the_swing_up():
    assert [
        resolve({"preset": "drq", "task": f"cartpole-{task}"}).action_repeat for task in ("swingup", "balance")
    ] == [8, 2]


def test_by_default_only_a_suite_episode_has_several_starts():
    for task in [*BUILT_IN_TASKS, "gym:Pendulum-v1"]:
        has_two = task.startswith(("acrobot", "cartpole", "cheetah", "manipulator", "quadruped-walk", "stacker"))
        starts = 1 if task == "acrobot-swingup" else 2 if has_two else 3 if task.startswith("dog") else 4
        assert resolve({"task": task}).episode_starts == (starts if task in SUITE_TASKS else 1)
    with pytest.raises(InputError, match="Leave it out for reach_duplo"):
        resolve({"task": "reach_duplo", "episode_starts": 2})


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("cartpole-two_poles", (8, 0.975, 2, 0, 1)),
        ("stacker-stack_2", (8, 0.975, 2, 0, 1)),
        ("point_mass-easy", (4, 0.975, 4, 0, 1)),
        ("walker-run", (2, 0.98, 4, 3, 2)),
        ("dog-stand", (3, 0.98, 3, 3, 2)),
        ("dog-fetch", (3, 0.98, 3, 3, 1)),
        ("fish-swim", (2, 0.975, 4, 3, 2)),
        ("swimmer-swimmer6", (3, 0.975, 4, 3, 1)),
    ],
)
def test_a_tasks_values_follow_from_its_time_step_its_camera_and_its_target(task, expected):
    config = resolve({"task": task})
    assert (config.action_repeat, config.discount, config.episode_starts, config.last_actions, config.fovea) == expected


def test_a_run_says_at_its_start_where_the_published_score_is_low(cli):
    tables = [read_rows(ROOT / "experiments" / name / "seeds.csv") for name in ("twenty_tasks", "whole_suite")]
    by_chance = {
        (row["task"], row["seed"]): float(row["score"])
        for row in read_rows(ROOT / "experiments" / "whole_suite" / "random.csv")
    }
    above_halfway = defaultdict(list)
    for row in chain(*tables):
        above_halfway[row["task"]].append(float(row["none"]) - (by_chance[row["task"], row["seed"]] + 1000) / 2)
    assert {task for task, seeds in above_halfway.items() if fmean(seeds) < 0} == set(FAST_LEARNS_LITTLE)
    for task, warned in (("acrobot-swingup", True), ("cartpole-swingup", False)):
        status, text = cli("train", *flags(CARTPOLE | {"task": task}))
        assert status == 0 and (f"learns little on {task}" in text) == warned


def test_suite_tasks_differ_only_in_their_pace_starts_budget_fovea_and_memory():
    recipes = [resolve({"task": task}).model_dump() for task in SUITE_TASKS]
    for recipe in recipes:
        assert recipe.pop("action_repeat") / recipe.pop("updates_per_step") == pytest.approx(8)
        assert recipe.pop("frames") == recipe.pop("lr_decay_frames")
        assert recipe.pop("n_step") == (4 if recipe["task"] == "acrobot-swingup" else 2)
        del recipe["task"], recipe["episode_starts"], recipe["follows_budget"]
        del recipe["discount"], recipe["fovea"], recipe["last_actions"]
    assert all(recipe == recipes[0] for recipe in recipes)


def test_an_agents_own_value_wins_over_a_tasks():
    reacher = {"task": "reacher-easy", "preset": "dmc100k"}
    assert [resolve(reacher | {"agent": agent}).optimiser for agent in ("tqc", "ppo")] == ["soap", "adam"]


def test_a_gymnasium_task_has_the_suites_learner():
    ours, theirs = (resolve({"task": task}).model_dump() for task in ("cartpole-swingup", "gym:Pendulum-v1"))
    of_the_task = {"task", "render", "render_size", "action_repeat", "episode_starts", "scale_rewards"}
    differing = {name for name in ours if ours[name] != theirs[name]} - of_the_task
    assert differing == {"discount", "target_entropy", "updates_per_step"}


def test_the_pendulum_has_long_steps_where_the_noise_is_fresh_at_each():
    configs = [resolve({"task": "pendulum-swingup", "preset": preset}) for preset in ("fast", "ablation", "robust")]
    assert {(each.action_repeat, each.options["noise_hold"]) for each in configs} == {(8, 1)}


def test_an_argument_may_be_several_numbers_in_either_kind_of_bracket():
    spellings = [f"kornia:RandomAffine(scale={scale}, degrees=10)" for scale in ("(0.8, 1.2)", "[.8,1.2,]")]
    assert {resolve({"aug": aug}).aug for aug in spellings} == {"kornia:RandomAffine(degrees=10,scale=(0.8,1.2))"}
    with pytest.raises(InputError, match="as numbers"):
        resolve({"aug": "kornia:RandomAffine(scale=(0.8 1.2))"})
