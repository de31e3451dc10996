"""A few readable rules that imitate a policy on a table's rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offline_lowrank.algorithms.preprocessing import Preprocessed
from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.schema import Schema
from offline_lowrank.data.trees import Tree, grown_tree
from offline_lowrank.policies.gains import feature_values
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.policies.protocol import Policy, act
from offline_lowrank.policies.rules import RulesPolicy
from offline_lowrank.spaces.box import BoundedCodec
from offline_lowrank.workflows.row_groups import is_group, least_episodes

_ROWS, _RULES, _TERMS, _ROUNDS = 20_000, 8, 3, 3
_LEAST_SHARE, _LEAST_GAIN = 0.03, 0.01
_LEAST_SLOPE = 0.15  # of the amount's deviation, for one deviation of the column


@dataclass(frozen=True, eq=False)
class Rules:
    """The regions of a `tree`, with the `bases` and `slopes` that a `RulesPolicy` has."""

    tree: Tree
    bases: Array
    slopes: Array


class RowSample:
    """A sample of the logged `rows`, with their features' `values` and their `mask`."""

    def __init__(self, states: Preprocessed, schema: Schema) -> None:
        self.states, self.schema, self.data = states, schema, states.logged
        self.rows = at_most(np.arange(len(self.data)), _ROWS, np.random.default_rng(0))
        self.values = feature_values(self.data.observations[self.rows], schema)
        self.mask = None if (mask := usable_mask(self.data)) is None else mask[self.rows]
        self.codec = self.data.action_space.codec(self.data.actions)

    def actions(self, policy: Policy) -> Array:
        """Those of a policy on states, as a flat batch."""
        steps = self.states.preprocessor
        return steps.actions(act(policy, self.states.data.observations[self.rows], steps.choice_space))

    def tree(self, targets: Array, count: int, least_share: float = _LEAST_SHARE) -> Tree:
        """Of at most `count` regions, each of which is a group of many episodes."""
        size, data = len(self.rows), self.data
        least = max(10, round(least_share * size), min(least_episodes(data) * size // data.episodes, size // 6))
        tree, episodes = grown_tree(self.values, targets, count, least, _LEAST_GAIN), data.episode_ids[self.rows]
        while tree.splits and not all(is_group(episodes[own], data) for own in self.members(tree)):
            tree = Tree(tree.splits[:-1])
        return tree

    def members(self, tree: Tree) -> Array:
        """(regions, rows)."""
        return tree.regions(self.values) == np.arange(len(tree.splits) + 1)[:, None]

    def design(self, members: Array) -> Array:
        """The values, with 0 for those that no formula uses, and then a flag for each region."""
        return np.hstack([self.values * np.isin(np.arange(self.values.shape[1]), self.numbers), members.T])

    @cached_property
    def amounts(self) -> Array:
        """Which columns of an encoded action are continuous."""
        return np.concatenate([[head == BoundedCodec.head] * (at.stop - at.start) for at, head in self.codec.factors()])

    @cached_property
    def numbers(self) -> Array:
        """The columns that a formula may use."""
        plain = [[each.kind == "number" and each.fill is None] * each.width for each in self.schema.features]
        return np.flatnonzero(np.concatenate(plain)[: self.values.shape[1]])


def imitating_rules(sample: RowSample, actions: Array) -> Rules:
    """The tree and the slopes are fitted in turn. An action that is not allowed counts at its region's score."""
    targets, members = sample.codec.encode(actions).astype(float), sample.members(Tree())
    slopes = _slopes(sample, targets, sample.values)
    for _ in range(_ROUNDS if sample.mask is not None or sample.amounts.any() else 1):
        rest = targets - sample.values @ slopes
        if sample.mask is not None:
            rest = np.where(sample.mask, rest, members.T @ _means(members, rest, sample.mask))
        members = sample.members(tree := sample.tree(rest, _RULES))
        slopes = _slopes(sample, targets, sample.design(members))
    return rules_within(tree, sample, actions)


def rules_within(tree: Tree, sample: RowSample, actions: Array) -> Rules:
    """In round numbers. An action's score is how often it is taken where it is allowed."""
    targets, members, width = sample.codec.encode(actions).astype(float), sample.members(tree), sample.codec.width
    units, offsets = sample.codec.saved_layer(np.ones((1, width)), np.zeros(width))
    slopes = _slopes(sample, targets, sample.design(members)) * units
    slopes[slopes != 0] = [float(f"{each:.2g}") for each in slopes[slopes != 0]]
    bases = _means(members, targets * units + offsets - sample.values @ slopes, sample.mask)
    for at in np.flatnonzero(sample.amounts & (units[0] > 0)):
        bases[:, at] = bases[:, at].round(2 - int(np.floor(np.log10(units[0, at]))))
    return Rules(tree, bases.astype(np.float32), slopes.astype(np.float32))


def rules_policy(rules: Rules, sample: RowSample) -> LearnedPolicy:
    data, (columns, count) = sample.data, (len(rules.slopes), len(rules.bases))
    ends = np.tile(np.array([-np.inf, np.inf], np.float32), (count, columns, 1))
    for region, bounds in enumerate(rules.tree.bounds()):
        for column, own in bounds.items():
            ends[region, column] = own
    width = data.observation_space.width
    tensors = {"above": ends[..., 0], "up_to": ends[..., 1], "bases": rules.bases, "slopes": rules.slopes}
    tensors |= {"mean": np.zeros(width, np.float32), "gain": np.ones(width, np.float32)} | sample.codec.tensors()
    no_code = None if sample.mask is None else np.zeros((sample.mask.shape[1], 0), np.float32)
    steps = Preprocessor(data.observation_space, data.action_space, mask_code=no_code)
    policy = preprocessed(RulesPolicy(data.observation_space, data.action_space, tensors), steps)
    return replace(policy, observation_names=data.observation_names)


def _means(members: Array, values: Array, mask: Array | None) -> Array:
    """Each region's mean of the values that any `mask` allows: (regions, columns)."""
    known = np.ones(values.shape) if mask is None else mask.astype(float)
    return members @ (values * known) / np.maximum(members @ known, 1)


def _slopes(sample: RowSample, targets: Array, design: Array) -> Array:
    """For each amount, the strongest few slopes in a regression on the `design`, whose first columns are the values."""
    slopes, design = np.zeros((sample.values.shape[1], targets.shape[1])), design - design.mean(axis=0, dtype=float)
    if not sample.amounts.any():
        return slopes
    gram, deviations = design.T @ design, design.std(axis=0)
    for at in np.flatnonzero(sample.amounts):
        moments, used = design.T @ targets[:, at], np.ones(len(gram), bool)
        sizes = np.abs(np.linalg.lstsq(gram, moments)[0] * deviations)[sample.numbers]
        strongest = np.argsort(-sizes)[:_TERMS]
        kept = sample.numbers[strongest[sizes[strongest] > _LEAST_SLOPE * targets[:, at].std() + 1e-9]]
        used[sample.numbers], used[kept] = False, True
        fitted = np.zeros(len(gram))
        fitted[used] = np.linalg.lstsq(gram[np.ix_(used, used)], moments[used])[0]
        slopes[kept, at] = fitted[kept]
    return slopes
