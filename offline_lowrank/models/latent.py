"""The `latent` class: φ̂ is a distribution over d latents, each of which emits the successor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.limits import check_network_inputs
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.block_mdp import decoded_trial, fit_decoded
from offline_lowrank.models.codebook import Codebook
from offline_lowrank.models.finite import PRIOR_STRENGTHS, SAVED, FiniteModel
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.models.protocol import Model, ModelFamily, Trial, candidate
from offline_lowrank.models.tabular import Tabular, is_finite

_PATIENCE = 3  # ranks tried beyond the best so far
_EM_STEPS = 200
_PAIR_PRIOR, _OUTCOME_PRIOR = 0.2, 0.03  # pseudo-counts
_TOLERANCE = 1e-6  # nats a row
_TINY = 1e-100
_SAMPLE_ROWS = 2000
_MEASURED = 10  # distinct values


@dataclass(frozen=True)
class Latent(ModelFamily):
    """Finite states are fitted by EM. Vectors are decoded into latents by a codebook, and then counted."""

    name = "latent"
    dynamics = "table"
    cached = takes_states = True
    ranks: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64)
    codebook_sizes: tuple[int, ...] = (16, 64, 256)

    @classmethod
    def competes(cls, data: Transitions) -> bool:
        """It is not tried on data with masks, since its plan has one action for each latent."""
        unmasked = bool(data.action_space.count) and data.action_mask is None
        return unmasked and not _mixes_flags_and_measurements(data.observations)

    def check(self, data: Transitions) -> None:
        self.check_finite_actions(data)
        if is_finite(data):
            Tabular().check(data)
        else:
            check_network_inputs(data.observation_space)

    def trial(self, data: Transitions, held_out: Array, context: Context) -> Trial:
        if not is_finite(data):
            return decoded_trial(data, held_out, self.codebook_sizes, context.seed)
        scored, checked, stages = [], np.flatnonzero(held_out), len(self.ranks) + 1
        for model in fit_latent(PairCounts(data, np.flatnonzero(~held_out)), self):
            scored.append((model, model.log_likelihood(data, checked)))
            context.progress("Choosing a model", len(scored), stages)
            if len(scored) - 1 - (best := int(np.argmax([score for _, score in scored]))) >= _PATIENCE:
                break
        context.progress("Choosing a model", stages, stages)
        candidates = [candidate(*each) for each in scored]

        def final() -> Model:
            return next(islice(fit_latent(PairCounts(data, np.arange(len(data))), self), best, None))

        return Trial(candidates, {"log_likelihood": candidates[best]["log_likelihood"]}, final)

    def restore(self, arrays: Mapping[str, Array], parameters: int, data: Transitions, context: Context) -> Model:
        rows = np.arange(len(data))
        if is_finite(data):
            features, emissions, rewards = (arrays[name] for name in SAVED)
            return FiniteModel(self.name, PairCounts(data, rows), features, emissions, rewards, parameters)
        codebook = Codebook(*(arrays[name] for name in ("mean", "gain", "centres", "whitening")))
        return fit_decoded(PairCounts(data, rows, codebook))


def _mixes_flags_and_measurements(observations: Array) -> bool:
    """A codebook then spends its latents on the flags, whose density is unbounded, and wins while blind to the rest."""
    if observations.ndim != 2 or observations.dtype.kind != "f":
        return False
    sample = np.sort(observations[:: 1 + len(observations) // _SAMPLE_ROWS], axis=0)
    distinct = 1 + np.count_nonzero(np.diff(sample, axis=0), axis=0)
    return bool((distinct == 2).any() and (distinct > _MEASURED).any())


def em_step(outcomes: Any, features: Array, emissions: Array) -> tuple[Array, float]:
    """One EM update of features (pairs, d) under emissions (d, outcomes), with the log-likelihood before it."""
    predicted = _predicted(outcomes, features, emissions)
    ratios = sparse.csr_array((outcomes.data / predicted, outcomes.indices, outcomes.indptr), shape=outcomes.shape)
    return _normalised(features * (ratios @ emissions.T)), float(outcomes.data @ np.log(predicted))


def fit_latent(pairs: PairCounts, settings: Latent) -> Iterator[FiniteModel]:
    """Models of rising rank. Each keeps the last one's latents and starts new ones at the worst-fitted pairs.

    Random starts spend their latents on the common outcomes and miss the rare ones, which matter most here.
    """
    emissions = pairs.marginal[None]
    for rank in (1, *(rank for rank in settings.ranks if rank > 1)):
        features, emissions = _left_out_fit(pairs.outcomes, emissions)
        previous = -np.inf
        for _ in range(_EM_STEPS):
            features, likelihood = em_step(pairs.outcomes, features, emissions)
            if likelihood - previous <= _TOLERANCE * pairs.counts.sum():
                break
            previous = likelihood
        observed = pairs.outcomes.sum(axis=1) > 0
        features[~observed] = _normalised((pairs.counts * observed @ features)[None])
        parameters = rank * (len(pairs) + len(pairs.states))
        yield FiniteModel("latent", pairs, features, emissions, _shrunk_rewards(pairs, features), parameters)

        following = next((larger for larger in settings.ranks if larger > rank), None)
        if following is None or following > min(pairs.outcomes.shape):
            return
        seeds = _normalised(pairs.outcomes[_worst_fitted(pairs, features, emissions)[: following - rank]].toarray())
        emissions = np.vstack([0.99 * emissions + 0.01 * pairs.marginal, 0.7 * seeds + 0.3 * pairs.marginal])


def _left_out_fit(outcomes: Any, emissions: Array) -> tuple[Array, Array]:
    """EM in which a row's own share of the counts is left out of its latent's posterior (CVB0: Asuncion et al. 2009).

    With a few rows to a pair, plain EM lets each row vouch for itself, and the emissions fit noise. With many, the
    two agree.
    """
    weights, outcome, entries = outcomes.data, outcomes.indices, np.arange(outcomes.nnz)
    by_pair = sparse.csr_array((weights, entries, outcomes.indptr), shape=(outcomes.shape[0], outcomes.nnz))
    by_outcome = sparse.csr_array((weights, (outcome, entries)), shape=(outcomes.shape[1], outcomes.nnz))
    repeats, shares, previous = np.diff(outcomes.indptr), _normalised(emissions.T[outcome]), -np.inf
    for _ in range(_EM_STEPS):
        used, emitted = by_pair @ shares + _PAIR_PRIOR, by_outcome @ shares + _OUTCOME_PRIOR
        updated = np.repeat(used, repeats, axis=0) - shares
        updated *= emitted.take(outcome, axis=0) - shares  # which is faster than indexing
        updated /= emitted.sum(axis=0) - shares
        totals = updated @ np.ones(len(emissions))
        shares, score = updated / totals[:, None], weights @ np.log(totals)
        if abs(score - previous) <= _TOLERANCE * weights.sum():
            break
        previous = score
    return _normalised(used), _normalised(emitted.T)


def _worst_fitted(pairs: PairCounts, features: Array, emissions: Array) -> Array:
    """Pairs by falling deviance."""
    outcomes = pairs.outcomes
    pair = np.repeat(np.arange(len(pairs)), np.diff(outcomes.indptr))
    ratios = outcomes.data / pairs.counts[pair] / _predicted(outcomes, features, emissions)
    return np.argsort(-np.bincount(pair, outcomes.data * np.log(ratios), len(pairs)), kind="stable")


def _shrunk_rewards(pairs: PairCounts, features: Array) -> Array:
    """Pair means drawn towards a fit that is linear in φ̂, as far as leave-one-out error favours."""
    counts = pairs.counts
    root = np.sqrt(counts)
    linear = features @ np.linalg.lstsq(features * root[:, None], pairs.rewards * root)[0]
    gap = pairs.rewards - linear

    def error(strength: float) -> float:
        others = counts - 1 + strength
        return float(((counts + strength) ** 2 * pairs.reward_scatter + counts * (strength * gap) ** 2) @ others**-2)

    return linear + gap * counts / (counts + min(PRIOR_STRENGTHS, key=error))


def _predicted(outcomes: Any, features: Array, emissions: Array) -> Array:
    """P̂ at the stored entries of `outcomes`."""
    repeated = np.repeat(features, np.diff(outcomes.indptr), axis=0)
    return np.einsum("nd,nd->n", repeated, np.ascontiguousarray(emissions.T).take(outcomes.indices, axis=0))


def _normalised(rows: Array) -> Array:
    rows = rows + _TINY  # keeps clear of zero, which EM never leaves, and of slow subnormal numbers
    return rows / rows.sum(axis=1, keepdims=True)
