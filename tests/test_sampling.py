"""Data for a loop of one's own: indexing, splitting, sampling and scaling."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from offline_lowrank import InputError, Transitions


@pytest.fixture
def data():
    """Rows 0 to 2 terminate, 3 to 5 time out with no last successor, and 6 to 9 have a gap after row 7."""
    rows = np.arange(10.0)
    return Transitions(
        rows[:, None],
        10 * rows[:, None],
        2**rows,
        np.where(rows == 7, 7.5, rows + 1)[:, None],
        terminals=rows == 2,
        timeouts=rows == 5,
        next_known=rows != 5,
        action_log_probs=-rows,
        observation_names=["place"],
    )


def by_row(batch, field):
    return dict(zip(batch.rows.tolist(), getattr(batch, field).ravel().tolist(), strict=True))


def test_n_step_returns_by_hand(data):
    batch = data.sampler(gamma=0.5).batch(500, n_steps=3)
    assert by_row(batch, "rewards") == {0: 3, 1: 4, 2: 4, 3: 16, 4: 16, 6: 128, 7: 128, 8: 512, 9: 512}
    assert by_row(batch, "discounts") == {0: 0, 1: 0, 2: 0, 3: 0.25, 4: 0.5, 6: 0.25, 7: 0.5, 8: 0.25, 9: 0.5}
    assert by_row(batch, "next_observations") == {0: 3, 1: 3, 2: 3, 3: 5, 4: 5, 6: 7.5, 7: 7.5, 8: 10, 9: 10}
    assert set(batch.rows[batch.next_action_known]) == {3, 4}
    assert set(batch.next_actions[batch.next_action_known, 0]) == {50}


def test_next_actions_and_windows_stop_at_ends_and_gaps(data):
    batch = (sampler := data.sampler()).batch(500)
    assert by_row(batch, "next_actions") == {0: 10, 1: 20, 2: 20, 3: 40, 4: 50, 6: 70, 7: 70, 8: 90, 9: 90}
    assert set(batch.rows[~batch.next_action_known]) == {2, 7, 9}
    windows = sampler.windows(200, 2)
    assert {tuple(rows) for rows in windows.observations[..., 0]} == {(0, 1), (1, 2), (3, 4), (6, 7), (8, 9)}
    assert np.array_equal(windows.rewards, 2**windows.rows)
    with pytest.raises(InputError, match="has 3, not 4"):
        sampler.windows(1, 4)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["on", "on", "terminal", "timeout", "unknown"]), max_size=20), st.integers(1, 6))
def test_n_step_returns_agree_with_a_plain_loop(kinds, n_steps):
    kinds, rows = np.array(["on", *kinds]), np.arange(len(kinds) + 1)
    known = ~np.isin(kinds, ["unknown", "terminal"])
    data = Transitions(rows, rows, rows + 1, rows + 1, kinds == "terminal", kinds == "timeout", next_known=known)
    batch = data.sampler(gamma=0.9).batch(30, n_steps)
    for first, reward, discount in zip(batch.rows, batch.rewards, batch.discounts, strict=True):
        taken = [first]
        while len(taken) < n_steps and kinds[taken[-1]] == "on" and taken[-1] + 1 < len(kinds):
            if kinds[taken[-1] + 1] == "unknown":
                break
            taken.append(taken[-1] + 1)
        assert reward == pytest.approx(sum(0.9**step * (row + 1) for step, row in enumerate(taken)))
        assert discount == pytest.approx(0 if kinds[taken[-1]] == "terminal" else 0.9 ** len(taken))


def test_a_seed_gives_the_same_batch_as_arrays_and_as_tensors(data):
    arrays, tensors = (data.sampler(3, device=device).batch(20) for device in (None, "cpu"))
    assert all(torch.equal(torch.as_tensor(one), other) for one, other in zip(arrays, tensors, strict=True))
    assert not np.array_equal(arrays.rows, data.sampler(4).batch(20).rows)


def test_a_part_is_a_copy_whose_episodes_end_where_rows_skip(data):
    part = data[[1, 2, 3, 6, 8]]
    assert (part.episode_ids.tolist(), part.action_log_probs.tolist()) == ([0, 0, 1, 2, 3], [-1, -2, -3, -6, -8])
    assert (part.observation_names, part.origin.name) == (("place",), "part of arrays")
    assert data[2:5].rewards.tolist() == data[(data.rewards >= 4) & (data.rewards <= 16)].rewards.tolist() == [4, 8, 16]
    assert (data.episode(-1).returns().tolist(), data[-1]["rewards"]) == ([960], 512)
    data[:].observations[:] = data[0]["observations"][:] = -1
    assert data.observations.min() == 0


def test_a_data_loader_gives_every_row_once(data):
    batches = list(DataLoader(data, batch_size=4, shuffle=True, generator=torch.Generator().manual_seed(0)))
    assert [batch["observations"].shape for batch in batches] == [(4, 1), (4, 1), (2, 1)]
    assert sum(batch["rewards"].sum() for batch in batches) == 1023


@pytest.mark.parametrize(("share", "held"), [(0.01, 1), (0.6, 2), (0.99, 2)])
def test_a_split_keeps_episodes_whole(data, share, held):
    rest, held_out = data.split(share, seed=1)
    assert (held_out.episodes, sorted([*rest.returns(), *held_out.returns()])) == (held, [7, 56, 960])


def test_bounds_and_normalisers_by_hand():
    data = Transitions([[1.0, 5], [5, 5]], [[-2.0, 1], [4, 1]], [0, 4])
    assert np.array_equal(data.action_bounds(), [[-2, 1], [4, 1]])
    assert data.normaliser()([[1, 5], [7, 6]]).tolist() == [[-1, 0], [2, 1]]
    assert data.normaliser("rewards")(torch.tensor([0, 6])).tolist() == [-1, 2]
    assert data.normaliser("actions").inverse(torch.tensor([[0.5, 0]])).tolist() == [[2.5, 1]]


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda data: data[5:5], "selects no rows"),
        (lambda data: data["rewards"], "Index the rows"),
        (lambda data: data.split(1), "between 0 and 1"),
        (lambda data: data.episode(0).split(), "One episode"),
        (lambda data: data.sampler(gamma=2), "gamma"),
        (lambda data: data.sampler().batch(0), "size must be"),
        (lambda data: data.sampler().batch(4, 1.5), "n_steps must be"),
        (lambda data: data.normaliser("states"), "must be one of"),
        (lambda data: Transitions([0, 1], [0, 1], [0, 0]).action_bounds(), "Only continuous"),
        (lambda data: Transitions([0, 1], [0, 1], [0, 0]).normaliser(), "no scale"),
    ],
)
def test_bad_requests_are_refused(data, use, cause):
    with pytest.raises(InputError, match=cause):
        use(data)
