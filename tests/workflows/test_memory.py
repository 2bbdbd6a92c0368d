import subprocess
import sys

import h5py
import numpy as np
import pytest

# The bounds are lowered so that small files are already past them.
FIT = """
import sys, tracemalloc, oplearn
from oplearn.trust import summary
from oplearn.fitting import baselines, batches, closed_forms, layout, split, trainer
batches.RESIDENT_VALUES["cpu"] = 2**16
baselines.REGRESSION = closed_forms.BRIEF = summary.SUMMARISED = (8, 2**16)
trainer.WATCHED["validation"] = split.HELD_OUT = layout.SKETCHED = (8, 2**16)
oplearn.fit
for path in sys.argv[1:]:
    tracemalloc.start()
    oplearn.fit(path, minutes=0.002, network="mlp", recipe={"width": 8}, quiet=True)
    print(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
"""


@pytest.mark.slow
def test_ten_times_the_samples_need_no_more_memory(tmp_path):
    sources = []
    for count in (160, 1600):
        x = np.random.default_rng(0).random((count, 4096), np.float32)
        sources += [tmp_path / f"{count}.h5", folder := tmp_path / str(count)]
        with h5py.File(sources[-2], "w") as file:
            file["x"], file["y"] = x, x
        folder.mkdir()
        np.save(folder / "x.npy", x)
        np.save(folder / "y.npy", x)
    done = subprocess.run([sys.executable, "-c", FIT, *sources], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    few, many = np.array(done.stdout.split(), int).reshape(2, 2)
    assert (many - few < 0.1 * 2 * x.nbytes).all()
