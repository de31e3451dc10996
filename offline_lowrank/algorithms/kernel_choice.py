"""Whether kernel features can stand in for the simulator, as held-out episodes show."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from offline_lowrank.arrays import Array, standardisation
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.action_ridge import ActionRidge
from offline_lowrank.models.codebook import EXACT_LOG_DENSITY
from offline_lowrank.models.kernel import kernel_features
from offline_lowrank.models.latent import Latent

_SHORT = 100  # steps
_TOLERANCE = 0.1  # of an outcome's variance
_ROWS, _FOLDS, _COMMON_ACTIONS = 12_000, 3, 3


def suits_kernel(data: Transitions, context: Context) -> bool:
    """Whether no richer class predicts held-out episodes clearly better than least squares on ψ.

    It is asked only of short episodes, since the errors of backups add up over the steps.
    """
    lengths, rng = data.episode_lengths(), np.random.default_rng(0)
    if not data.action_space.count or data.observation_space.count or lengths.max() > _SHORT or len(lengths) < _FOLDS:
        return False
    order = rng.permutation(data.episodes)
    data = data[np.isin(data.episode_ids, order[lengths[order].cumsum() <= _ROWS])]
    held_out = (rng.permutation(data.episodes) % _FOLDS == 0)[data.episode_ids]
    features = kernel_features(data, rng).features(data.observations).astype(float)
    if Latent.competes(data) and _latents_are_likelier(data, features, held_out, context):
        return False
    return _left_to_trees(data, features, held_out) <= _TOLERANCE


def _errors(features: Array, actions: Array, values: Array, fitted: Array) -> Array:
    """Of least squares on the `fitted` rows. values and the result: (rows, columns)."""
    ridge = ActionRidge(features[fitted], actions[fitted], actions.max() + 1)
    return np.column_stack([own - (features * ridge.weights(own[fitted]).T[actions]).sum(axis=1) for own in values.T])


def _left_to_trees(data: Transitions, features: Array, held_out: Array) -> float:
    """The largest share of variance that boosted trees find in ψ's errors: of the reward, the ending, or an action.

    The logged actions count because least squares blurs a rule that ψ cannot follow, and so can do worse than the log.
    """
    actions, shares = data.action_space.index(data.actions), [0.0]
    common = actions[:, None] == np.argsort(-np.bincount(actions))[:_COMMON_ACTIONS]
    for values, given in ((np.column_stack([data.rewards, data.terminals]), actions), (common * 1.0, 0 * actions)):
        (mean, gain), inputs = standardisation(values), np.column_stack([data.observations, given])
        for errors in (
            _errors(features, given, ((values - mean) * gain)[:, gain > 0], ~held_out).T if gain.any() else ()
        ):
            trees = HistGradientBoostingRegressor(learning_rate=0.2, max_iter=30, max_leaf_nodes=16, random_state=0)
            left = errors[held_out] - trees.fit(inputs[~held_out], errors[~held_out]).predict(inputs[held_out])
            shares.append(float(np.square(errors[held_out]).mean() - np.square(left).mean()))
    return max(shares)


def _latents_are_likelier(data: Transitions, features: Array, held_out: Array, context: Context) -> bool:
    """Than a Gaussian successor whose mean is linear in φ."""
    known, (mean, gain) = data.next_known & ~data.terminals, standardisation(data.observations)
    if not ((known & held_out).any() and (known & ~held_out).any() and gain.any()):
        return False
    successors = ((data.next_observations - mean) * gain)[:, gain > 0]
    errors = _errors(features, data.action_space.index(data.actions), successors, known & ~held_out)[known & held_out]
    variances = np.linalg.eigvalsh(errors.T @ errors / len(errors)).clip(min=1e-12)
    ours = np.minimum(-np.log(2 * np.pi * np.e * variances) / 2, EXACT_LOG_DENSITY).sum()
    theirs = Latent().trial(data, held_out, context).held_out_fit["log_likelihood"]
    return theirs is not None and theirs > ours
