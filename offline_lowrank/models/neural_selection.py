"""Choosing among the neural model classes by short trial fits, then fitting the winner in full."""

import math

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.models import gaussian, mixture
from offline_lowrank.models.gaussian import GaussianModel
from offline_lowrank.models.mixture import MixtureModel
from offline_lowrank.models.selection import Selection, candidate
from offline_lowrank.models.trainer import Trainer

_STEPS = 10_000
_EPOCHS = (8, 16)  # one for each column of the observations, within these bounds
_TRIAL_SHARE = 0.02
_MAX_MIXTURE_OUTPUTS = 8192


def select_neural(trainer: Trainer, held_out: Array, name: str, train_features: bool = True) -> Selection:
    data = trainer.data
    rows, checked = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    steps = trainer.steps(_STEPS, float(np.clip(trainer.state_width, *_EPOCHS)))
    trials: list[GaussianModel | MixtureModel] = []
    if name in ("auto", "gaussian"):
        trials += [GaussianModel(trainer, rank) for rank in gaussian.RANKS]
    if name in ("auto", "latent") and trainer.discrete and train_features:
        ranks = [rank for rank in mixture.RANKS if rank * trainer.action_width <= _MAX_MIXTURE_OUTPUTS]
        trials += [MixtureModel(trainer, rank) for rank in ranks or mixture.RANKS[:1]]
    scores = []
    for done, trial in enumerate(trials, start=1):
        stage = f"Trying model {done} of {len(trials)}"
        trial.fit(rows, checked, max(math.ceil(_TRIAL_SHARE * steps), min(steps, 60)), stage)
        scores.append(trial.log_likelihood(data, checked))
    best = trials[int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))]

    model = type(best)(trainer, best.rank)
    fit: dict[str, float | None] = {}
    if isinstance(model, GaussianModel):
        model.fit(rows, checked, steps, "Fitting the model", train_features)
        model.fit_endings()
        fit = {f"{part}_r2": value for part, value in model.explained_variance(checked).items()}
    else:
        model.fit(rows, checked, steps, "Fitting the model")
    fit["log_likelihood"] = candidate(model, model.log_likelihood(data, checked))["log_likelihood"]
    return Selection(model, [candidate(*pair) for pair in zip(trials, scores, strict=True)], fit)
