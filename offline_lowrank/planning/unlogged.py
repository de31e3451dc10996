"""Where a log never takes an action, as regions of the states that a policy can keep to."""

import math
from collections.abc import Iterator

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from offline_lowrank.arrays import Array, at_most

_EVIDENCE = 6.0  # the gain in log-likelihood that a split needs, beyond what the choice of its column gives by chance
_LEAVES = 32
_ROWS, _OTHER_ROWS, _OTHERS_A_ROW = 10_000, 2000, 10


def unlogged_regions(states: Array, taken: Array, allowed: Array, rng: np.random.Generator) -> Iterator[Array]:
    """The lower and upper bounds, (2, columns), of each region in which no row has `taken` some action.

    They are leaves of a tree that tells those rows from the others that `allowed` it. The tree splits only on clear
    evidence, so the gaps between a rare action's rows are no regions.
    """
    everywhere = np.array([[-np.inf], [np.inf]], np.float32).repeat(states.shape[1], axis=1)
    if not taken.any():
        yield everywhere
        return
    own = at_most(np.flatnonzero(taken), _ROWS, rng)
    others = at_most(np.flatnonzero(allowed & ~taken), min(_OTHER_ROWS + _OTHERS_A_ROW * len(own), _ROWS), rng)
    rows = np.concatenate([own, others])
    least = (_EVIDENCE + math.log(states.shape[1])) / math.log(2) / len(rows)
    grower = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=_LEAVES, min_impurity_decrease=least, random_state=0
    )
    tree, bounds = grower.fit(states[rows], ~taken[rows]).tree_, {0: everywhere}
    for node in range(tree.node_count):
        if (left := tree.children_left[node]) >= 0:
            for child, side in ((left, 1), (tree.children_right[node], 0)):
                bounds[child] = bounds[node].copy()
                bounds[child][side, tree.feature[node]] = tree.threshold[node]
        elif not tree.value[node, 0, 0]:
            yield bounds[node]
