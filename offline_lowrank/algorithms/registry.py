"""The learners, and the checks that come before any of them is fitted."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from inspect import Parameter, signature
from typing import Any

from offline_lowrank.algorithms.preprocessing import outline
from offline_lowrank.algorithms.protocol import Config, Fit, Learner
from offline_lowrank.data.checks.outliers import OutlierSettings, check_outliers
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.registry import competing
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.registry import Registry, check_choice, imported
from offline_lowrank.settings import Settings

MAX_ACTIONS = 1024

LEARNERS = Registry[Learner](
    __package__,
    {
        "rep-lcb": "rep_lcb:RepLCB",
        "rep-lcb-untrained": "rep_lcb:UntrainedRepLCB",
        "rep-lcb-kernel": "kernel_lcb:KernelLCB",
        "bc": "behaviour_cloning:BehaviourCloning",
        "bc-top10": "behaviour_cloning:BestTenthCloning",
        "iql": "iql:IQL",
        "td3-bc": "td3_bc:TD3BC",
        "rebrac": "rebrac:ReBRAC",
    },
)


@dataclass(frozen=True)
class FunctionLearner(Learner):
    """A user's function from data, a seed and `options` to a policy. `recorded` is how a result has those.

    It is also given `report` and `seconds` if it has parameters of those names, which `options` do not fill.
    """

    takes_states = False
    name: str
    function: Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    recorded: Mapping[str, Any] = field(default_factory=dict)

    @property
    def takes_seconds(self) -> bool:
        return "seconds" in self._unfilled()

    def check(self, data: Transitions, config: Config) -> None:
        """What it needs of the data is not known, but its signature shows a mistyped or missing option."""
        try:
            signature(self.function).bind(data, config.seed, **self._keywords(config))
        except TypeError as error:
            raise InputError(f"The learner {self.name} cannot take data, a seed and its options: {error}.") from None

    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit:
        config = replace(config, report=config.report.start())
        # It may change what it is given, and is then assessed on `data`.
        return Fit(fitted_to(data, self.name, self.function(deepcopy(data), config.seed, **self._keywords(config))))

    def _unfilled(self) -> dict[str, Any]:
        """The default of each parameter after the data and the seed that is no option."""
        parameters = list(signature(self.function).parameters.values())[2:]
        return {each.name: each.default for each in parameters if each.name not in self.options}

    def _keywords(self, config: Config) -> dict[str, Any]:
        defaults, offered = self._unfilled(), dict[str, Any]()
        if defaults.get("report", False) in (None, Parameter.empty):  # with another default, it means something else
            offered["report"] = config.report
        if "seconds" in defaults and (config.seconds or defaults["seconds"] is Parameter.empty):
            offered["seconds"] = config.seconds
        return offered | dict(self.options)

    def fields(self) -> dict[str, Any]:
        return {"learner": self.name, "options": dict(self.recorded), "alpha": None, "penalty": None}


def learner_of(given: Any, settings: Settings) -> Learner:
    """From a name, `module:function`, a function or a learner."""
    if isinstance(given, str) and ":" not in given:
        check_choice("algorithm", given, LEARNERS)
        return settings(LEARNERS[given])
    found = imported(given, "learner") if isinstance(given, str) else given
    if isinstance(found, Learner):
        return found
    if not callable(found):
        raise InputError(f"The learner {given} is not callable.")
    return FunctionLearner(given if isinstance(given, str) else getattr(found, "__name__", "learner"), found)


def check_learnable(data: Transitions, config: Config) -> None:
    if not (actions := data.action_space).has_codec:
        raise InputError(f"To fit, actions must be integers or vectors, and these are {actions}.")
    if actions.count > MAX_ACTIONS:
        raise InputError(
            f"The data has {actions.count} discrete actions; the limit is {MAX_ACTIONS}. "
            "If they are quantities, store them as floats."
        )
    if config.budget is not None and data.costs is None:
        raise InputError("A budget needs a cost, and the data has none. Name it with --column cost=NAME.")
    if len(data) < 2:
        raise InputError("The dataset has one step; a fit needs at least two.")
    if not (data.next_known | data.terminals).any():
        raise InputError("No step has a known successor or ends its episode, so there are no transitions to fit.")
    check_outliers(data, OutlierSettings(**config.settings.changes.get(OutlierSettings.name, {})))
    data = outline(data, config)
    for family in competing(config.model, data, config.settings):
        family.check(data)
    config.learner.check(data, config)
