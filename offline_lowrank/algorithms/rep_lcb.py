"""REP-LCB: Algorithm 2 of Uehara, Zhang and Sun (arXiv 2110.04652)."""

from dataclasses import replace

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.kernel_choice import suits_kernel
from offline_lowrank.algorithms.kernel_lcb import KernelLCB
from offline_lowrank.algorithms.protocol import Config, Fit, Learner
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.gaussian import Gaussian, RandomFeatures
from offline_lowrank.models.tabular import is_finite
from offline_lowrank.planning.registry import planner_for

_NO_GAIN = "No plan has a higher lower bound on its return."


class RepLCB(Learner):
    name = "rep-lcb"

    def check(self, data: Transitions, config: Config) -> None:
        """It asks no more of the data than its model class does."""

    def for_data(self, data: Transitions, config: Config) -> Learner:
        return KernelLCB(self.name) if config.model is None and suits_kernel(data, config) else self

    def is_quick(self, data: Transitions, config: Config) -> bool:
        return config.model.dynamics == "table" if config.model else is_finite(data)

    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit:
        if config.model and not config.model.plans(data):  # its features then serve coverage and the estimates alone
            return replace(self.fit(data, gamma, replace(config, model=config.settings(Gaussian))), representation=None)
        config = replace(config, report=config.report.start())

        # 1. (μ̂, φ̂) maximise the mean of ln μ(s′)ᵀφ(s, a) over the model class.
        representation = represent(data, config)
        model = representation.selection.model

        # 2. Σ̂ = Σ φ̂φ̂ᵀ + λI, summed over the data.
        moment = representation.moment()

        # 3. b̂ = min(α √(φ̂ᵀΣ̂⁻¹φ̂), 2), with α and λ set from the data unless given.
        penalty = calibrate(model, moment, data, gamma, config)

        # 4. π̂ is the best policy in the learned model under the reward r̂ − b̂.
        planner = planner_for(model, config.settings)
        if not (candidates := planner.candidates(model, penalty, data, gamma, config)):
            return Fit(
                planner.plan(model, penalty, data, gamma, config), representation, penalty, planner.summary(model)
            )

        # Where that can only be approached, π̂ is the candidate with the highest lower bound. A given α asks for a plan.
        eligible = [at for at, each in enumerate(candidates) if each.planned or config.alpha == "auto"]
        best = candidates[chosen := max(eligible, key=lambda at: candidates[at].lower_bound)]
        rows = [
            {"name": each.name, "gain": each.gain, "lower_bound": each.lower_bound, "chosen": each is best}
            for each in candidates
        ]
        plan = {"kind": "rollouts"} if best.planned else {"kind": "cloning", "reason": _NO_GAIN}
        return Fit(
            best.policy,
            representation,
            penalty if best.planned else None,
            plan | {"candidates": rows},
            candidates,
            chosen,
        )


class UntrainedRepLCB(RepLCB):
    """REP-LCB on random features, to show what learning them is worth."""

    name = "rep-lcb-untrained"

    def for_data(self, data: Transitions, config: Config) -> Learner:
        return self

    def is_quick(self, data: Transitions, config: Config) -> bool:
        return False

    def check(self, data: Transitions, config: Config) -> None:
        if config.model and config.model.name != RandomFeatures.name:
            raise InputError("rep-lcb-untrained uses the random features of the gaussian model, and takes no other.")
        RandomFeatures().check(data)

    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit:
        return super().fit(data, gamma, replace(config, model=config.settings(RandomFeatures)))
