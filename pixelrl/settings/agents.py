"""The table of agents, and finding the settings of any agent or auxiliary loss."""

from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import Any

from pydantic.fields import FieldInfo

from pixelrl.errors import InputError
from pixelrl.settings import options
from pixelrl.settings.config import Config
from pixelrl.settings.fields import Settings
from pixelrl.settings.options import AUXILIARIES
from pixelrl.support.plugins import import_object


@dataclass(frozen=True)
class AgentKind:
    rule: str
    """Its class, in pixelrl.agents. By name, so that help need not wait for torch."""
    summary: str
    settings: type[Settings]
    defaults: dict[str, Any] = field(default_factory=dict)


QR = {"quantiles": 25}
TD3 = {"target_actor": True, "target_noise": 0.2, "actor_every": 2, "target_every": 2}
DDPG = {"target_actor": True, "critics": 1, "max_grad_norm": 1.0}
EPSILON = {"explore_start": 1.0, "explore_end": 0.05}

AGENTS = {
    "tqc": AgentKind(
        "tqc:TQC", "truncated quantile critics, the main agent", options.TQCSettings, QR | {"drop_quantiles": 2}
    ),
    "sac": AgentKind("sac:SAC", "soft actor-critic with twin critics", options.SACSettings),
    "td3": AgentKind("ddpg:DDPG", "deterministic actor, twin critics, smoothed target", options.DDPGSettings, TD3),
    "ddpg": AgentKind("ddpg:DDPG", "deterministic actor, one critic", options.DDPGSettings, DDPG),
    "qr-sac": AgentKind("sac:SAC", "sac with quantile critics", options.QuantileSACSettings, QR),
    "qr-td3": AgentKind("ddpg:DDPG", "td3 with quantile critics", options.QuantileDDPGSettings, TD3 | QR),
    "qr-ddpg": AgentKind("ddpg:DDPG", "ddpg with a quantile critic", options.QuantileDDPGSettings, DDPG | QR),
    "sac-v": AgentKind("sac_v:ValueSAC", "sac with a value network", options.ValueSACSettings),
    "qr-dqn": AgentKind(
        "qr_dqn:QuantileDQN", "quantile Q-learning, for discrete actions", options.QuantileDQNSettings, EPSILON | QR
    ),
    "rbf-dqn": AgentKind(
        "rbf_dqn:RadialDQN", "Q-learning of continuous actions, without an actor", options.RadialDQNSettings, EPSILON
    ),
    "ppo": AgentKind(
        "ppo:PPO",
        "on-policy, with a clipped ratio",
        options.PPOSettings,
        {"batch_size": 64, "max_grad_norm": 0.5, "views": 1},
    ),
    "maddpg": AgentKind(
        "maddpg:MADDPG", "a team of actors, each with a central critic", options.MADDPGSettings, {"explore_start": 0.3}
    ),
}
GROUPS: list[type[Settings]] = [Config, *(kind.settings for kind in AGENTS.values()), *AUXILIARIES.values()]
# A stored config has these beside its settings. pixelrl writes them, and they are not flags.
RECORDS = ("follows_budget", "earlier_budgets")
DECLARED_IN = {name: group for group in GROUPS for name in group.model_fields if name not in RECORDS}
FIELDS: dict[str, FieldInfo] = {name: group.model_fields[name] for name, group in DECLARED_IN.items()}
PLAIN: dict[str, Any] = {name: declared.default for name, declared in FIELDS.items()}
"""The declared defaults, before any preset."""
OPTIONS = FIELDS.keys() - Config.model_fields.keys()
RESERVED_NAMES = ("out", "config", "resume", "allow_imports", "help", "arm", "format_version", *RECORDS)


def _own_settings(path: str, base: type[Settings], kind: str) -> type[Settings]:
    group = getattr(import_object(path), "Settings", None)
    if not isinstance(group, type) or not issubclass(group, base):
        raise InputError(
            f"{path} must be a subclass of pixelrl.extend.{kind}, and its Settings one of {kind}.Settings."
        )
    return _with_names_checked(group, path)


@cache
def _with_names_checked(group: type[Settings], path: str) -> type[Settings]:
    for name, declared in group.model_fields.items():
        if name in RESERVED_NAMES or hasattr(Config, name) or repr(declared) != repr(FIELDS.get(name, declared)):
            raise InputError(f"{path} declares the setting {name}, which pixelrl has too. Give it another name.")
        if name != name.lower() or not isinstance(declared.default, bool | int | float | str):
            raise InputError(
                f"The setting {name} of {path} needs a lower-case name, and a number, bool or str as its default."
            )
    return group


def agent_settings(agent: str) -> type[Settings]:
    """This imports a user's agent."""
    return AGENTS[agent].settings if agent in AGENTS else _own_settings(agent, options.FeedSettings, "Agent")


def agent_class(agent: str) -> Any:
    """This imports it, and with it torch."""
    return resolve_name(f"pixelrl.agents.{AGENTS[agent].rule}") if agent in AGENTS else import_object(agent)


def agents_that_take(actions: str) -> list[str]:
    return [name for name in AGENTS if actions in agent_class(name).actions]


def auxiliary_names(auxiliary: str) -> list[str]:
    return [name for name in auxiliary.split("+") if name != "none"]


def auxiliary_settings(name: str) -> type[Settings]:
    """This imports a user's loss."""
    return AUXILIARIES.get(name) or _own_settings(name, Settings, "Auxiliary")


def built_in_relative(agent: str) -> str:
    """The built-in agent whose defaults this one takes: `tqc` for a subclass of TQC. Empty if there is none."""
    if agent in AGENTS:
        return agent
    return next((name for name, kind in AGENTS.items() if issubclass(agent_settings(agent), kind.settings)), "")


def owners(option: str) -> list[str]:
    """The built-in agents that have this setting, by themselves or through an auxiliary loss."""
    through = "auxiliary" if DECLARED_IN[option] in AUXILIARIES.values() else option
    return [name for name, kind in AGENTS.items() if option not in OPTIONS or through in kind.settings.model_fields]
