"""The half of `check_d4rl.py` that runs beside `d4rl`: it saves what that package reads and scores."""

import json
import os
import sys
from pathlib import Path

import numpy as np


def main(folder: Path, probe_return: float, files: list[str]) -> None:
    os.environ |= {"D4RL_SUPPRESS_IMPORT_ERROR": "1", "D4RL_DATASET_DIR": str(folder)}
    import d4rl
    from d4rl.offline_env import OfflineEnv
    from gym.spaces import Box
    from h5py import File

    for number, path in enumerate(files):
        env = OfflineEnv()
        env._max_episode_steps = sys.maxsize
        with File(path) as file:
            env.observation_space, env.action_space = (
                Box(-np.inf, np.inf, file[key].shape[1:]) for key in ("observations", "actions")
            )
        arrays = env.get_dataset(h5path=path)
        # With row numbers for rewards, the pairs say which rows they came from.
        pairs = d4rl.qlearning_dataset(env, arrays | {"rewards": np.arange(len(arrays["rewards"]))})
        kept = {key: arrays[key] for key in ("observations", "actions", "rewards")}
        rows = pairs["rewards"].astype(int)
        np.savez(folder / f"{number}.npz", rows=rows, successors=pairs["next_observations"], **kept)
    ids = {
        name: {"score": d4rl.get_normalized_score(name, probe_return), "url": url}
        for name, url in d4rl.infos.DATASET_URLS.items()
        if name in d4rl.infos.REF_MAX_SCORE
    }
    (folder / "ids.json").write_text(json.dumps(ids))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
