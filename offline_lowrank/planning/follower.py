"""Learning the actions that carry a policy along a planned route."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.history import steps_left
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.chain import Chain
from offline_lowrank.models.latent_graph import LatentGraph
from offline_lowrank.nn.batches import CHECK_ROWS, Batches
from offline_lowrank.nn.heads import head_of
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.policies.learned import actor_policy
from offline_lowrank.policies.route_following import heading

_STRAIGHT = 0.6  # of the distance walked
_SHORTENINGS = 6
_STEPS, _EPOCHS = 6000, 12.0
_LEAD = 0.5  # of a span, by which it predicts its own place
_SPEED_WEIGHT = 1.0
_MAX_EXPONENT = 3.0
_PLACE = 0.99  # of a column's variance


def follower_tensors(graph: LatentGraph, data: Transitions, context: Context) -> dict[str, Array]:
    """A `FollowingPolicy`'s tensors, apart from its waypoints.

    The follower clones each action, given the heading to where its episode went next.
    That relabels every row in hindsight, so it learns from all the data, whatever goal each episode had.
    It steers from where its momentum is carrying it, since the log seldom shows how to stop.
    """
    settings, batches, trainer = context.settings(Chain), Batches(data, context), Trainer(data, context)
    scaling, head, left, span = batches.scaling, head_of(batches.scaling.codec), steps_left(data), graph.span
    here, there = graph.features(data.observations), graph.features(data.next_observations)
    # The logged goal would give the action away, and so would the place, where the log always went one way.
    sample = batches.draw(count=CHECK_ROWS)
    is_place = _explained(data.observations[sample], here[sample]) > _PLACE
    seen = scaling.tensor(~is_place & ~graph.features.goal_weight.any(axis=1))
    rows = np.flatnonzero(left > span // 2)
    travelled = np.append(0, np.linalg.norm(there - here, axis=1).cumsum(dtype=float))
    # The log also brakes and turns back, for goals that the follower is not told of. So faster rows count for more.
    speeds = np.linalg.norm(there[rows + span // 2] - here[rows], axis=1)
    exponents = _SPEED_WEIGHT * (speeds - speeds.mean()) / (speeds.std() or 1)
    rows = batches.resample(rows, scaling.tensor(exponents.clip(max=_MAX_EXPONENT)))
    width = settings.follower_width
    network = batches.network(
        scaling.state_width + here.shape[1], width, width, width, scaling.action_width * head.outputs_per_column
    )

    def loss() -> Tensor:
        some = batches.draw(rows)
        ahead = np.minimum(batches.rng.integers(span // 2 + 1, 2 * span + 1, len(some)), left[some])
        for _ in range(_SHORTENINGS):  # after a turn, where it ended up says nothing of where it was going
            walked = travelled[some + ahead] - travelled[some]
            turned = np.linalg.norm(there[some + ahead - 1] - here[some], axis=1) < _STRAIGHT * walked
            ahead = np.where(turned, (ahead + 1) // 2, ahead)
        later = some + ahead - 1
        inputs = torch.cat(
            [batches.states(some) * seen, scaling.tensor(heading(there[later] - here[some], span))], dim=1
        )
        return head.loss(network(inputs), batches.actions(some))

    trainer.minimise("Learning to follow a route", network, loss, trainer.steps(_STEPS, _EPOCHS))
    tensors = actor_policy(network, scaling, data).tensors
    tensors["gain"] = tensors["gain"] * seen.cpu().numpy()
    drift = _drift(data.observations[sample] * seen.cpu().numpy(), (there - here)[sample]) * _LEAD * span
    ahead = replace(graph.features, weight=graph.features.weight + drift[:-1], bias=graph.features.bias + drift[-1])
    tensors |= {f"features.{name}": values for name, values in vars(ahead).items()}
    return tensors | {"centres": graph.centres.astype(np.float32), "span": np.array(span)}


def _drift(observations: Array, moves: Array) -> Array:
    """The weights, and last the bias, of a step's move. They shrink to 0 where the observation does not predict it."""
    inputs = np.column_stack([observations, np.ones(len(moves))])
    weights = np.linalg.lstsq(inputs, moves, rcond=1e-6)[0]
    return (weights * (inputs @ weights).var(axis=0).sum() / moves.var(axis=0).sum()).astype(np.float32)


def _explained(columns: Array, features: Array) -> Array:
    """R² of each column, by least squares on the features."""
    columns, features = (part - part.mean(axis=0, dtype=float) for part in (columns, features))
    return (features @ np.linalg.lstsq(features, columns)[0]).var(axis=0) / columns.var(axis=0).clip(min=1e-30)
