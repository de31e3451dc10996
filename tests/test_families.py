"""A small dataset of each family in Minari's catalogue, written by Minari as the hosted ones were."""

import json
import string

import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from tasks import BRIEF

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
STEPS = 12
KITCHEN = {"tasks_to_complete": ["microwave", "kettle", "light switch", "slide cabinet"]}
KITCHEN |= {"remove_task_when_completed": False, "terminate_on_tasks_completed": False}
FAMILIES = {  # a dataset's id: the environment that logged it, and that one's arguments
    "D4RL/door/human-v2": ("AdroitHandDoor-v1", {}),
    "D4RL/hammer/human-v2": ("AdroitHandHammer-v1", {}),
    "D4RL/pen/human-v2": ("AdroitHandPen-v1", {}),
    "D4RL/relocate/human-v2": ("AdroitHandRelocate-v1", {}),
    "D4RL/antmaze/umaze-v1": ("AntMaze_UMaze-v4", {"continuing_task": True, "reset_target": False}),
    "D4RL/pointmaze/umaze-v2": ("PointMaze_UMaze-v3", {"continuing_task": True, "reset_target": True}),
    "D4RL/kitchen/complete-v2": ("FrankaKitchen-v1", KITCHEN),
    "D4RL/minigrid/fourrooms-v0": ("MiniGrid-FourRooms-v0", {}),
    "minigrid/BabyAI-GoToLocal/optimal-v0": ("BabyAI-GoToLocal-v0", {}),
    "minigrid/BabyAI-GoToLocal/optimal-fullobs-v0": ("BabyAI-GoToLocal-v0", {}),
    "mujoco/hopper/medium-v0": ("Hopper-v5", {}),
    "mujoco/reacher/medium-v0": ("Reacher-v5", {}),
    "atari/pong/expert-v0": ("ALE/Pong-v5", {"repeat_action_probability": 0}),
    "metaworld/reach/expert-v0": (None, {}),
    "fetch/reach/expert-v0": ("FetchReach-v4", {}),
}


def logging_env(name):
    import ale_py  # noqa: F401
    import gymnasium_robotics  # noqa: F401
    import metaworld
    from minigrid.wrappers import FullyObsWrapper

    env_id, kwargs = FAMILIES[name]
    if env_id is None:  # made without the registry, so that Minari has no spec to record
        benchmark = metaworld.MT1("reach-v3", seed=42)
        env = benchmark.train_classes["reach-v3"]()
        env.set_task(benchmark.train_tasks[0])
        return env
    own_limit = "minigrid" in name or "mujoco" in name
    env = gym.make(env_id, max_episode_steps=None if own_limit else STEPS, **kwargs)
    return FullyObsWrapper(env) if "fullobs" in name else env


def stacked(values):
    if isinstance(values[0], dict):
        return {key: stacked([value[key] for value in values]) for key in values[0]}
    return values if isinstance(values[0], str) else np.array(values)


def write(name, episodes=12):
    env, buffers = logging_env(name), []
    env.action_space.seed(0)
    for seed in range(episodes):
        path, steps = [env.reset(seed=seed)[0]], []
        while len(steps) < STEPS and not (steps and any(steps[-1][2:])):
            observation, reward, ended, cut, _ = env.step(action := env.action_space.sample())
            path.append(observation)
            steps.append((action, float(reward), ended, cut or len(steps) == STEPS - 1))
        columns = zip(("actions", "rewards", "terminations", "truncations"), zip(*steps, strict=True), strict=True)
        buffers.append(EpisodeBuffer(observations=stacked(path), **{key: np.array(rows) for key, rows in columns}))
    space = env.observation_space
    if "minigrid" in name:  # Minari cannot store a MissionSpace
        mission = gym.spaces.Text(14 if "fourrooms" in name else 256, charset=string.ascii_letters + " ,")
        space = gym.spaces.Dict({**space, "mission": mission})
    form = "arrow" if "fourrooms" in name else "hdf5"
    spaces = {"observation_space": space, "action_space": env.action_space}
    return minari.create_dataset_from_buffers(name, buffers, env if env.spec else None, data_format=form, **spaces)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_run_covered_and_exported(name, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    write(name)
    brief = ("--episodes", 2, "--effort", "quick", "--settings", json.dumps(BRIEF | {"embedding": {"steps": 100}}))
    for command in (
        ("run", name, *brief, "--out", "run"),
        ("coverage", name, "--compare", "run", *brief, "--out", "coverage"),
        ("export", "run", "--out", "policy.onnx"),
    ):
        status, _, err = cli(*command)
        assert status == 0, (command, err)
    ran, covered = (json.loads((tmp_path / folder / "result.json").read_text()) for folder in ("run", "coverage"))
    assert ran["environment"]["id"] == (FAMILIES[name][0] or "lowrank/MetaWorld-v0")
    assert (ran["value_source"], np.isfinite(ran["mean_return"])) == ("rollout", True)
    assert covered["comparators"][-1]["mean_return"] == pytest.approx(ran["mean_return"], rel=1e-3)  # the same starts
    assert (ran["normalized_score"] is not None) == name.startswith("mujoco")
    assert (tmp_path / "policy.onnx").stat().st_size > 0
