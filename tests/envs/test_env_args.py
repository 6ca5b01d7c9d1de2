import math
from pathlib import Path

import pytest

from pixelrl.errors import InputError
from pixelrl.settings.env_args import canonical_env_args, parse_env_args
from pixelrl.settings.resolve import resolve
from pixelrl.study.grid import read_grid

NESTED = {"config": {"observation": {"type": "Grey", "shape": (128, 64), "weights": [0.3, 1]}, "end": None}, "on": True}
ON_THE_COMMAND_LINE = "on=true, config={observation: {type: Grey, shape: (128, 64), weights: [0.3, 1]}, end: null}"
AS_JSON = 'on=true,config={"observation":{"type":"Grey","shape":(128,64),"weights":[0.3,1]},"end":null}'
IN_A_GRID = """
base:
  task: gym:Any-v0
  env-args:
    "on": true
    config:
      observation:
        type: Grey
        shape: (128, 64)
        weights: [0.3, 1]
      end: null
"""


def test_nested_values_arrive_alike_from_flags_keywords_and_grids():
    Path("grid.yaml").write_text(IN_A_GRID)
    configs = [resolve({"task": "gym:Any-v0", "env_args": each}) for each in (NESTED, ON_THE_COMMAND_LINE, AS_JSON)]
    (text,) = {config.env_args for config in (*configs, read_grid(Path("grid.yaml")).cells[0].config)}
    assert repr(parse_env_args(text)) == repr(NESTED)


def test_what_released_runs_stored_keeps_its_values_and_its_spelling():
    stored = r"""a="C:\new, [x]",b='say "no"',c="64",d=1e-05,e=-inf,f=false,g="null",h=-3,i="" """.strip()
    values = [r"C:\new, [x]", 'say "no"', "64", 1e-5, -math.inf, False, "null", -3, ""]
    assert list(parse_env_args(stored).values()) == values and canonical_env_args(stored) == stored
    assert parse_env_args("env-name=reach-v3, on=cuda:0") == {"env_name": "reach-v3", "on": "cuda:0"}


@pytest.mark.parametrize("text", ["steps", "a=b c", "a=1,a=2", "a={b:1}", "a=[1", "a='b", "a=1},{b=2", "1=2", "a=f(1)"])
def test_what_cannot_be_read_is_refused(text):
    with pytest.raises(InputError, match="Write them like"):
        parse_env_args(text)
