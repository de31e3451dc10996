"""What a reader should know of a result's data, states and learner."""

from offline_lowrank.results.fitting import Plan
from offline_lowrank.results.kinds import Assessed, OnDatasets, Reported, RunFields
from offline_lowrank.results.provenance import Dataset


def notes(result: Reported) -> list[str]:
    """The notes, and then each finding with its remedy."""
    if isinstance(result, OnDatasets):
        return []
    return [
        *(_plan(result.plan) if isinstance(result, RunFields) and result.plan else ()),
        *(_states(result) if isinstance(result, Assessed) else ()),
        *result.notes,
        *(f"{found.message} {found.remedy}" for found in result.findings),
    ]


def provenance(dataset: Dataset) -> str:
    """No file is checked against its publisher's, so none is called official."""
    if dataset.format in ("built-in", "collected", "explored"):
        return "simulated by this package"
    if "replica" in dataset.name.lower():
        return "a replica, not an official dataset"
    return "not verified as an official dataset" if dataset.format in ("d4rl", "minari") else "your own data"


def _plan(plan: Plan) -> list[str]:
    """How the policy was made, where that needs saying."""
    if plan.kind == "chain":
        return [
            f"The reward is for reaching a goal about {plan.steps:,.0f} steps away, so the policy follows the best "
            f"logged routes through a chain of {plan.latents} latents. "
            "A route is not covered if it passes a place that was never logged."
        ]
    if plan.kind == "cloning":
        return [f"The policy clones the logged behaviour. {plan.reason or ''}".rstrip()]
    return [plan.reason] if plan.reason else []


def _states(result: Assessed) -> list[str]:
    """What the models saw, where that is not the observation itself."""
    sentences = []
    if result.learned_encoder:
        sentences.append("Images, grids and text pass a learned encoder, and coverage sees only what it keeps of them.")
    if result.history > 1:
        why = ", which predict the next one clearly better than the newest alone" * (result.config.history == "auto")
        sentences.append(f"A state is the last {result.history} observations and the actions between them{why}.")
        if isinstance(result, RunFields):
            sentences[-1] += " The policy remembers them, so call its reset() before each episode."
    if suggested := result.suggested_history:
        sentences.append(f"Earlier observations help to predict the next one, so --history {suggested} is worth a try.")
    return sentences
