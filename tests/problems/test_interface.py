"""What every problem promises, whatever its equation."""

import pickle
import subprocess
import sys
from functools import cache

import joblib
import numpy as np
import pytest
from joblib.parallel import ThreadingBackend

from oplearn import OplearnError, problems
from oplearn.data.symmetry import symmetry_group

# The slowest solvers run for a shorter time, which changes none of these promises.
QUICK = {"navier-stokes": {"time": 0.05}, "burgers": {"time": 0.2}}

# Trajectories and meshes have tests of their own.
APART = ("burgers-trajectories", "vorticity", "poisson-shapes")

every_problem = pytest.mark.parametrize(
    "name", [name for name in problems.names() if name not in APART]
)


def quick(name):
    return problems.get(name, **QUICK.get(name, {}))


@cache
def two_samples(name):
    return quick(name).generate(2, seed=3, workers=1)


def arrays(data):
    return [*data.inputs.values(), *data.outputs.values()]


def distance(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def assert_same(first, second):
    for a, b in zip(arrays(first), arrays(second), strict=True):
        np.testing.assert_array_equal(a, b)


@every_problem
def test_samples_are_finite_float32_on_the_default_grid(name):
    assert quick(name).name == name
    for values in arrays(two_samples(name)):
        assert values.dtype == np.float32
        assert set(values.shape[1:]) == {quick(name).resolution}
        assert np.isfinite(values).all()
        assert distance(values[0], values[1]) > 0.01


@every_problem
def test_a_short_run_is_the_start_of_a_long_one(name):
    assert_same(quick(name).generate(1, seed=3), two_samples(name)[:1])


@every_problem
def test_the_shifted_law_differs(name):
    shifted = quick(name).generate(1, seed=3, shifted=True)
    assert distance(arrays(shifted)[0], arrays(two_samples(name)[:1])[0]) > 0.05


@every_problem
def test_a_finer_grid_shows_the_same_functions(name):
    coarse = two_samples(name)[:1]
    field = next(iter(coarse.fields.values()))
    nodes = field.shape[0]
    if name == "darcy":
        factor, finer = 5, 421
    else:
        factor, finer = 2, 2 * nodes - (field.axes[0].nodes == "endpoints")
    # These three truncate a spectrum, or solve on the very grid that is asked for.
    loose = {"navier-stokes": 0.02, "transport-discontinuous": 0.002, "allen-cahn": 0.01}
    fine = quick(name).generate(1, seed=3, resolution=finer)
    for truth, values in zip(arrays(coarse), arrays(fine), strict=True):
        strided = values[:, *[slice(None, None, factor)] * (values.ndim - 1)]
        assert distance(strided, truth) < loose.get(name, 1e-5)


@every_problem
@pytest.mark.parametrize("nodes", [4, 37])
def test_any_resolution_can_be_generated_and_solved(name, nodes):
    data = quick(name).generate(1, resolution=nodes)
    (solved,) = quick(name).solve(data.inputs).values()
    assert solved.shape == arrays(data)[1].shape == (1, *[nodes] * (solved.ndim - 1))
    assert np.isfinite(solved).all()


@every_problem
def test_solve_reproduces_the_generated_outputs(name):
    # Where generation knows more than the input array holds, the two can only be near.
    loose = {
        "darcy": 0.02,
        "transport-smooth": 0.02,
        "transport-discontinuous": 0.04,
        "navier-stokes": 0.01,
        "diffusion-reaction": 0.002,
        "burgers": 0.001,
    }
    data = two_samples(name)
    solved = quick(name).solve(data.inputs)
    assert solved.keys() == data.outputs.keys()
    for output, truth in data.outputs.items():
        assert distance(solved[output], truth) < loose.get(name, 1e-6)


@every_problem
def test_every_symmetry_commutes_with_solve(name):
    def apply(symmetry, fields):
        return {
            key: symmetry[key].turn.item()
            * values.reshape(len(values), -1)[:, symmetry[key].source]
            for key, values in fields.items()
        }

    data = two_samples(name)[:1]
    solved = quick(name).solve(data.inputs)
    assert data.symmetries
    for generator in data.symmetries:
        symmetry = symmetry_group([generator], data.fields)[1]
        (first,) = apply(symmetry, solved).values()
        (second,) = quick(name).solve(apply(symmetry, data.inputs)).values()
        assert distance(first, second) < 1e-5, generator


def test_symmetries_that_do_not_hold_are_dropped():
    assert problems.get("transport-smooth", velocity=(0.2, 0.1)).generate(1).symmetries == ()
    assert quick("navier-stokes").generate(1, resolution=33).symmetries == ("flip y",)
    assert quick("navier-stokes").generate(1, shifted=True).symmetries == ("flip y",)


@every_problem
def test_outputs_obey_the_declared_boundary(name):
    data = two_samples(name)
    ((output, values),) = data.outputs.items()
    for index, axis in enumerate(data.fields[output].axes, start=1):
        first, last = values.take(0, index), values.take(-1, index)
        assert (axis.boundary == "dirichlet") == (not first.any() and not last.any())
        if axis.periodic and axis.nodes == "endpoints":
            np.testing.assert_array_equal(first, last)


def test_diffusion_reaction_maps_a_line_to_space_and_time():
    fields = problems.get("diffusion-reaction", time=2).generate(1, resolution=9).fields
    assert [axis.name for axis in fields["u"].axes] == ["x"]
    assert [(axis.name, axis.extent) for axis in fields["s"].axes] == [("x", 1), ("t", 2)]


def test_splits_and_seeds_share_no_sample():
    problem = problems.get("poisson")
    splits = {name: problem.split(name, resolution=5) for name in problem.sizes}
    sizes = {name: len(data) for name, data in splits.items()}
    assert sizes == {"train": 1024, "validation": 128, "test": 256, "shifted": 256}
    seeded = [problem.generate(20, seed=seed, resolution=5) for seed in range(6)]
    sources = np.concatenate([data.inputs["f"] for data in [*splits.values(), *seeded]])
    assert len(np.unique(sources, axis=0)) == len(sources)


def test_the_shifted_split_follows_the_shifted_law():
    u0 = problems.get("transport-smooth").split("shifted", resolution=21).inputs["u0"]
    peaks = u0.max(axis=2).argmax(axis=1) / 20
    assert (peaks.min(), peaks.max()) == (0.4, 0.6)


def test_worker_processes_give_the_same_samples():
    assert_same(quick("darcy").generate(2, seed=3, workers=2), two_samples("darcy"))


@pytest.mark.parametrize("streams", [True, False])
def test_the_configured_back_end_gets_only_the_costly_problems(streams):
    requests = []

    class Recording(ThreadingBackend):
        supports_return_generator = streams

        def configure(self, n_jobs=1, *arguments, **options):
            requests.append(n_jobs)
            return super().configure(n_jobs, *arguments, **options)

    with joblib.parallel_config(backend=Recording(nesting_level=0), n_jobs=3):
        quick("poisson").generate(2, workers=2)
        assert requests == []
        assert_same(quick("burgers").generate(2, seed=3), two_samples("burgers"))
        assert requests == [3]


def test_slow_generation_reports_progress(monkeypatch, capsys):
    monkeypatch.setattr("oplearn.base.progress.LOG_SECONDS", 0)
    quick("burgers").generate(2, workers=1)
    assert "2 of 2 samples" in capsys.readouterr().err


def test_equal_constants_make_equal_problems():
    wave = problems.get("wave", time=np.int64(5))
    assert repr(wave) == repr(problems.get("wave")) != repr(problems.get("wave", speed=0.2))
    assert pickle.loads(pickle.dumps(wave)) == wave
    assert len({repr(problems.get(name)) for name in problems.names()}) == len(problems.names())


def test_problems_do_not_import_torch():
    script = "import sys, oplearn.problems; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("name", "constants", "message"),
    [
        ("darcey", {}, "Did you mean 'darcy'"),
        ("wave", {"c": 1}, "no constant 'c'.*speed, time"),
        ("poisson", {"speed": 1}, "there are: none"),
        ("wave", {"speed": 0}, "`speed` must be a positive"),
        ("wave", {"speed": "fast"}, "`speed` must be a finite"),
        ("wave", {"time": None}, "`time` must be a finite"),
        ("darcy", {"forcing": np.nan}, "`forcing` must be a finite"),
        ("allen-cahn", {"euler_step": -1}, "`euler_step` must be a positive"),
        ("transport-smooth", {"velocity": (1, 2, 3)}, "a pair"),
    ],
)
def test_get_refuses(name, constants, message):
    with pytest.raises(OplearnError, match=message):
        problems.get(name, **constants)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 0}, "`samples`"),
        ({"samples": 2.5}, "`samples`"),
        ({"samples": 10**18}, "memory"),
        ({"seed": -1}, "`seed`"),
        ({"resolution": 3}, "`resolution`"),
        ({"resolution": (8, 8)}, "`resolution`"),
        ({"workers": 0}, "`workers`"),
    ],
)
def test_generate_refuses(options, message):
    with pytest.raises(OplearnError, match=message):
        problems.get("poisson").generate(**{"samples": 1} | options)


def test_an_unknown_split_is_refused():
    with pytest.raises(OplearnError, match="train, validation, test, shifted"):
        problems.get("poisson").split("valid")


ONES = np.ones((2, 8, 8))
SECOND = np.array([0, 1])[:, None, None] == 1


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (ONES, "arrays by name"),
        ({"k": ONES}, "one input 'a', but was given: 'k'"),
        ({"a": ONES, "f": ONES}, "given: 'a', 'f'"),
        ({"a": ONES[0]}, r"a\[None\]"),
        ({"a": ONES[:0]}, "one or more samples"),
        ({"a": ONES[:, :2]}, "4 or more nodes"),
        ({"a": ONES * 1j}, "complex"),
        ({"a": np.where(SECOND, np.nan, ONES)}, "NaN.*sample 1"),
        ({"a": np.where(SECOND, 0, ONES)}, "sample 1.*must be positive"),
    ],
)
def test_solve_refuses(inputs, message):
    with pytest.raises(OplearnError, match=message):
        problems.get("darcy").solve(inputs)
