"""A run's whole configuration: flat, as its flags are. Each part of the run is given only its own group of it."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field

from pixelrl.settings.environment import EnvSettings, EnvSetup
from pixelrl.settings.fields import Count
from pixelrl.settings.groups import (
    EvaluationSettings,
    LearningSettings,
    MachineSettings,
    NetworkSettings,
    RecipeSettings,
    ScheduleSettings,
    ViewSettings,
)
from pixelrl.settings.options import OffPolicySettings, RolloutSettings, feed_of

SCORING = ("eval_episodes", "eval_shifts", "backgrounds", "gb_data")

Schedule = Literal["warmup_frames", "lr_decay_frames", "eval_every", "strong_after"]
Following = Annotated[dict[Literal["limit", "fitted"], Annotated[Count, Field(ge=0)]], Field(min_length=2)]
"""The most that a schedule may be, which was its preset's value (0 for no limit), and what the budget made of it."""


# pydantic lists the fields of the last base first.
class Experiment(LearningSettings, NetworkSettings, ViewSettings, EnvSettings, RecipeSettings):
    """The settings that decide the weights. A resume refuses to change them."""


class Config(MachineSettings, EvaluationSettings, ScheduleSettings, Experiment):
    """Adds the operational settings, which may change on a resume, and the options of the agent and its losses.

    The options of a user's class are held as text, so that a run can be read without importing the class.
    """

    model_config = ConfigDict(extra="allow")

    follows_budget: dict[Schedule, Following] = Field(default_factory=dict)
    """The schedules that were not given: see budget.py."""
    earlier_budgets: list[Count] = Field(default_factory=list)
    """Those from which the run was extended, if that moved its schedules."""

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def environment(self) -> EnvSetup:
        """This imports the agent."""
        from pixelrl.settings.agents import agent_class  # which lists this class's fields

        of_the_agent = {
            "agent_actions": agent_class(self.agent).actions,
            "strong_aug": self.strong_view,
            "members": self.options.get("members"),
            "state_critic": self.options.get("state_critic", False),
        }
        return EnvSetup.taken_from(vars(self) | of_the_agent)

    @property
    def networks(self) -> NetworkSettings:
        return NetworkSettings.taken_from(vars(self))

    @property
    def learning(self) -> LearningSettings:
        return LearningSettings.taken_from(vars(self))

    @property
    def evaluation(self) -> EvaluationSettings:
        return EvaluationSettings.taken_from(vars(self))

    @property
    def machine(self) -> MachineSettings:
        return MachineSettings.taken_from(vars(self))

    @property
    def feed(self) -> OffPolicySettings | RolloutSettings:
        return feed_of(self.options).taken_from(self.options)

    @property
    def strong_view(self) -> str:
        """The augmentation of --strong-aug, which an agent without a replay does not have."""
        return str(self.options.get("strong_aug", "none"))

    def experiment(self) -> dict[str, Any]:
        """The settings that decide the weights."""
        extended = {"earlier_budgets": " ".join(map(str, self.earlier_budgets))} if self.earlier_budgets else {}
        return {name: getattr(self, name) for name in Experiment.model_fields} | self.options | extended

    def changed(self, **changes: Any) -> Self:
        """A copy, unchecked. Options that this run lacks are left out."""
        return self.model_copy(update={k: v for k, v in changes.items() if k in vars(self) or k in self.options})

    @property
    def pixels(self) -> str:
        return super().pixels + ", state critic" * self.options.get("state_critic", False)
