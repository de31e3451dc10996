"""Choosing the `gaussian` class's rank by short trial fits, then fitting the winner in full."""

import math

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.models.gaussian import RANKS, GaussianModel
from offline_lowrank.models.selection import Selection, candidate
from offline_lowrank.models.trainer import Trainer

_STEPS = 10_000
_EPOCHS = (8, 16)  # one for each column of the observations, within these bounds
_TRIAL_SHARE = 0.02


def select_gaussian(trainer: Trainer, held_out: Array, train_features: bool = True) -> Selection:
    data = trainer.data
    rows, checked = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    steps = trainer.steps(_STEPS, float(np.clip(trainer.state_width, *_EPOCHS)))
    trials, scores = [GaussianModel(trainer, rank) for rank in RANKS], []
    for trial in trials:
        trial.fit(rows, checked, max(math.ceil(_TRIAL_SHARE * steps), min(steps, 60)), f"Trying rank {trial.rank}")
        scores.append(trial.log_likelihood(data, checked))
    best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))

    model = GaussianModel(trainer, RANKS[best])
    model.fit(rows, checked, steps, "Fitting the model", train_features)
    model.fit_endings()
    fit = {f"{part}_r2": value for part, value in model.explained_variance(checked).items()}
    scores[best] = model.log_likelihood(data, checked)
    candidates = [candidate(*pair) for pair in zip(trials, scores, strict=True)]
    return Selection(model, candidates, fit | {"log_likelihood": candidates[best]["log_likelihood"]})
