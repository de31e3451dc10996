"""Choosing and fitting the preprocessor, which comes before every model and every built-in learner."""

import copy
import time
from dataclasses import dataclass, replace

import numpy as np

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.cycles import cycles_are_wasted
from offline_lowrank.data.masks import mask_code
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.history_choice import chosen_history
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.protocol import Extractor

_SAMPLE_BYTES = 2**25
_SAMPLE_ROWS = (200, 50_000)


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """The `logged` rows as the `data` that models see. `seconds` is how long that took."""

    preprocessor: Preprocessor
    logged: Transitions
    data: Transitions
    seconds: float
    suggested_history: int | None


def preprocess(data: Transitions, config: Config) -> Preprocessed:
    started, steps = time.perf_counter(), _listing_actions(data)
    states = steps.with_choices(data)
    if extractors := _extractors(data, config):
        from offline_lowrank.models.embedding_fit import EmbeddingFit

        steps = replace(steps, embedding=EmbeddingFit(states, extractors, config).fit())
        states = steps.with_embedding(states)
    if (masks := usable_mask(data)) is not None:
        steps = replace(steps, mask_code=_mask_code(masks, data))
        states = steps.with_masks(states)
    history, suggested = _asked_history(config), None
    if config.history == "auto" and _takes_states(config):
        history, suggested = chosen_history(states, config)
    tabu = bool(extractors) and history == 1 and masks is None and cycles_are_wasted(steps.with_choices(data))
    states = (steps := replace(steps, history=history, tabu=tabu)).with_history(states)
    return Preprocessed(steps, data, states, time.perf_counter() - started, suggested)


def outline(data: Transitions, config: Config) -> Transitions:
    """The data under about the spaces that models will see, to check them against before anything is fitted."""
    steps = replace(_listing_actions(data), history=_asked_history(config))
    outlined, leaves = copy.copy(steps.with_choices(data)), [leaf for _, leaf in data.observation_space.leaves()]
    if extractors := _extractors(data, config):
        plain = sum(leaf.width for leaf, extractor in zip(leaves, extractors, strict=True) if extractor.plain)
        steps = replace(steps, observation_space=Box((plain + 1,)))
    elif any(leaf.nested or leaf.whole is not leaf for leaf in leaves):
        raise InputError(
            f"The {config.model_name} model reads observations as they are, and cannot read {data.observation_space}. "
            "Choose auto or gaussian, which learn an encoder for them."
        )
    if (masks := usable_mask(data)) is not None:
        steps = replace(steps, mask_code=_mask_code(masks, data))
    outlined.observation_space = steps.state_space
    return outlined


def _mask_code(masks: Array, data: Transitions) -> Array:
    """A finite observation that always allows the same actions needs no code, and so stays finite."""
    if data.observation_space.count:
        _, firsts, states = np.unique(data.observations, return_index=True, return_inverse=True)
        if (masks[firsts][states] == masks).all():
            return np.zeros((masks.shape[1], 0), np.float32)
    return mask_code(masks)


def _asked_history(config: Config) -> int:
    return 1 if config.history == "auto" else config.history


def _takes_states(config: Config) -> bool:
    return config.model is None or config.model.takes_states


def _listing_actions(data: Transitions) -> Preprocessor:
    listed = data.action_space.codec(data.actions).combinations() if data.action_space.has_parts else None
    return Preprocessor(data.observation_space, data.action_space, combinations=listed)


def _extractors(data: Transitions, config: Config) -> list[Extractor] | None:
    """One for each leaf of the observations, if any leaf needs the learned encoder."""
    space = data.observation_space
    if space.count or not _takes_states(config):
        return None
    count = int(np.clip(_SAMPLE_BYTES // space.row_bytes, *_SAMPLE_ROWS))
    pieces = space.pieces(data.observations[at_most(np.arange(len(data)), count, np.random.default_rng(0))])
    extractors = [leaf.extractor(piece) for (_, leaf), piece in zip(space.leaves(), pieces, strict=True)]
    return None if all(extractor.plain for extractor in extractors) else extractors
