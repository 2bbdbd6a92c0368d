"""Write APEBench's data for `benchmarks.foreign`. It runs in an environment of its own:

python -m venv ape && ape/bin/pip install apebench
ape/bin/python benchmarks/apebench_data.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from apebench.scenarios import difficulty

SCENARIOS = {
    "burgers": difficulty.Burgers,
    "kdv": difficulty.KortewegDeVries,
    "kuramoto-sivashinsky": difficulty.KuramotoSivashinsky,
}

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for name, make in SCENARIOS.items():
        scenario = make()  # with its default sizes and seeds, in 1D
        train, test = scenario.get_train_data(), scenario.get_test_data()
        np.savez(folder / f"{name}.npz", train=train[:, :, 0], test=test[:, :, 0])
