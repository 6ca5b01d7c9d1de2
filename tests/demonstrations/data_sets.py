"""Reading the data sets in fixtures/, and changing copies of them."""

import json
import shutil
from pathlib import Path

import pyarrow
from fixtures.write_data_sets import Counter
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from helpers import ROOT
from pyarrow import parquet

from pixelrl.demonstrations.reading import read_episodes
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve

FIXTURES = ROOT / "tests/fixtures"


def live(source=Counter, **settings):
    given = {"task": "function:counter", "image_size": 16, "action_repeat": 1, "vectors": "state"} | settings
    return make_env(resolve(given).environment, "training", source=source)


def read(path, env=None, rate=None, wanted=0, assume_success=True):
    env = env or live()
    return [list(episode) for episode in read_episodes(str(path), env.setup, env.spec, rate, wanted, assume_success)]


def copied(name):
    return Path(shutil.copytree(FIXTURES / name, "copy"))


def edit_json(path, change):
    held = json.loads(path.read_text())
    change(held)
    path.write_text(json.dumps(held))


def edit_column(root, name, values):
    """Of the version 3 data set, which has one table."""
    (file,) = root.glob("data/*/*.parquet")
    table = parquet.read_table(file)
    kept = table.drop_columns([name] if name in table.column_names else [])
    parquet.write_table(kept.append_column(name, pyarrow.array(values)), file)
    feature = {"dtype": "float32", "shape": [1]}
    edit_json(root / "meta/info.json", lambda info: info["features"].setdefault(name, feature))


def ends(episodes):
    """Each one's number of steps, its last reward, and whether it was terminated."""
    return [(len(episode) - 1, episode[-1][1].reward, episode[-1][1].terminated) for episode in episodes]


def observing(change, **named):
    return TransformObservation(Counter(), change, spaces.Dict(named))
