"""A table's numeric actions: ids, quantities and real numbers."""

import numpy as np
import pandas as pd
import pytest

from offline_lowrank import InputError, convert, load, load_policy, predict
from offline_lowrank.policies.learned import NetworkPolicy
from offline_lowrank.policies.logged_support import logged_support
from offline_lowrank.policies.store import policy_files
from offline_lowrank.policies.table_use import TableUse

ITEMS = np.arange(100, 400, 10)


def loaded(roles=(), **actions):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": np.arange(600) // 3, "x": rng.random(600), "reward": rng.random(600)})
    log = log.assign(**{name: np.resize(values, 600) for name, values in actions.items()})
    return load(log, columns=[f"action={','.join(actions)}", *roles])


@pytest.mark.parametrize("name", ["item", "action", "Bestellung", "id_of_price"])
def test_whole_numbers_that_may_be_ids_or_amounts_are_asked_about(name):
    with pytest.raises(InputError, match=f"categorical={name} .* quantity={name}"):
        loaded(**{name: ITEMS})
    assert loaded([f"categorical={name}"], **{name: ITEMS}).action_space.count == 30
    assert loaded([f"quantity={name}"], **{name: ITEMS}).actions[:2].tolist() == [[100], [110]]


@pytest.mark.parametrize("roles", [[], ["observation=x"]])
@pytest.mark.parametrize("name", ["item_id", "SKU", "priceCode"])
def test_ids_are_a_choice_among_those_logged(name, roles):
    space = loaded(roles, **{name: ITEMS}).action_space
    assert space.at(np.arange(space.count)).tolist() == ITEMS.tolist()


def test_integers_beside_a_named_observation_are_ids():
    assert loaded(["observation=x"], action=ITEMS).action_space.count == 30
    assert str(loaded(["observation=x"], action=[1, 2, 3]).action_space) == "integers 0 to 3"


@pytest.mark.parametrize(
    ("name", "logged", "wanted"),
    [
        ("order_qty", np.arange(41), [0, 7, 13, 40]),
        ("units", [*range(20), 100, 250], [0, 7, 13, 250]),
        ("order_qty", 6 * np.arange(600), [0, 6, 12, 3594]),
        ("offer", [4.99, 9.99, 14.99], [4.99, 4.99, 14.99, 14.99]),
    ],
)
def test_a_policy_recommends_only_values_that_the_column_can_take(name, logged, wanted, tmp_path):
    """The network gives its one feature as its action."""
    data, asked = loaded(**{name: logged}), np.float32([[-3], [7.4], [12.6], [9000]])
    assert (data.action_space.count, data.action_space.width) == (0, 1)
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    tensors = {"mean": zero, "gain": one, "weight.0": one[None], "bias.0": zero}
    tensors |= data.action_space.codec(data.actions).tensors()
    policy = NetworkPolicy(
        data.observation_space, data.action_space, tensors, table=TableUse(data.origin.schema, logged_support(data))
    )
    for file, content in policy_files(policy).items():
        (tmp_path / file).write_bytes(content)
    assert np.array_equal(load_policy(tmp_path)(asked)[:, 0], np.float32(wanted))
    predict(tmp_path, pd.DataFrame({"x": asked[:, 0]}), out=tmp_path / "out.csv")
    assert [line.split(",")[0] for line in (tmp_path / "out.csv").read_text().split()[1:]] == list(map(str, wanted))

    runtime = pytest.importorskip("onnxruntime")
    from offline_lowrank.policies.onnx_export import onnx_bytes

    exported = runtime.InferenceSession(onnx_bytes(policy)).run(None, {"observations": asked})[0]
    assert np.array_equal(exported[:, 0], np.float32(wanted))


def test_a_quantity_keeps_its_values_beside_other_actions():
    real = np.linspace(0, 1, 600)
    data = loaded(qty=np.arange(41), share=real)
    assert data.action_space.codec(data.actions).act(np.float32([[7.4, 0.25]])).tolist() == [[7, 0.25]]
    data = loaded(qty=np.arange(41), route=["air", "sea"])
    assert data.action_space.codec(data.actions).act(np.float32([[7.4, 0, 3]])).tolist() == [[7, 0, 1]]
    data = loaded(["continuous=qty"], qty=np.arange(41))
    assert data.action_space.codec(data.actions).act(np.float32([[7.5]])).tolist() == [[7.5]]


@pytest.mark.parametrize("name", ["log.hdf5", "log.parquet", "log-v0"])
@pytest.mark.parametrize("actions", [{"qty": np.arange(41)}, {"item_id": ITEMS}], ids=["quantity", "ids"])
def test_a_converted_log_keeps_its_actions(name, actions, tmp_path):
    convert(data := loaded(**actions), tmp_path / name)
    again = load(tmp_path / name)
    assert (again.action_space, again.origin.schema) == (data.action_space, data.origin.schema)
    assert np.array_equal(again.actions, data.actions)
