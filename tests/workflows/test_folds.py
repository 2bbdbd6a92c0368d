"""A held-out run is as new as the next design, however the study is laid out."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oplearn import Dataset, Points
from oplearn.fitting.folds import scored_rows
from oplearn.fitting.layout import near_groups
from oplearn.fitting.runs import screened_runs
from oplearn.fitting.split import make_folds


def divided(data, seed=0, coverage=None, one_fold=False):
    if not isinstance(data, Dataset):
        data = Dataset({f"p{k}": v for k, v in enumerate(data.T)}, {"y": data.sum(1)})
    runs = screened_runs(data, {}, None, skip_bad=False)
    return make_folds(runs, seed, coverage, choosing=not one_fold, one_fold=one_fold, share=0.1)


def every_fold(split):
    return [*split.folds.all, *split.folds.fewest, *split.folds.ensemble]


def sweep(*counts):
    return np.array(list(itertools.product(*(np.linspace(1, 2, count) for count in counts))))


@given(st.lists(st.integers(3, 6), min_size=2, max_size=3), st.integers(0, 99), st.booleans())
def test_a_sweep_holds_out_inner_levels_of_every_input(counts, seed, one_fold):
    designs = sweep(*counts)
    split, tested = divided(designs, seed, one_fold=one_fold), set()
    for fold in every_fold(split):
        seen, held = designs[fold.training], designs[fold.held_out]
        new = np.column_stack([~np.isin(held[:, k], seen[:, k]) for k in range(len(counts))])
        assert new.any(1).all()
        assert (np.ptp(seen, axis=0) == 1).all()
        assert 2 * len(seen) >= len(designs)
        if any(fold is one for one in split.folds.fewest):
            tested |= set(np.flatnonzero(new.any(0)))
    assert len(tested) == len(counts)
    assert len(split.whole) == len(designs)


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_levels_are_held_out_where_only_one_input_has_them(jitter):
    random = np.random.default_rng(0)
    designs, levels = random.uniform(1, 2, (40, 3)), np.arange(40) % 4
    designs[:, 1] = levels + jitter * random.normal(size=40)
    folds = divided(designs).folds.all
    assert sorted(set(levels[fold.held_out]).pop() for fold in folds) == [1, 2]
    assert not any(set(levels[fold.held_out]) & set(levels[fold.training]) for fold in folds)


@given(st.integers(5, 120), st.integers(1, 4), st.integers(0, 99))
def test_random_runs_are_each_scored_once(count, inputs, seed):
    split = divided(np.random.default_rng(seed).uniform(size=(count, inputs)), seed)
    for folds in (split.folds.all, split.folds.ensemble):
        assert sorted(row for fold in folds for row in fold.held_out) == list(range(count))
        assert all(len(fold.training) + len(fold.held_out) == count for fold in folds)
    assert len(split.folds.all) == min(10, count)


@pytest.mark.parametrize("kind", ["near copies", "a mesh size", "two meshes", "shapes alone"])
@pytest.mark.parametrize("one_fold", [False, True])
def test_the_runs_of_one_design_stay_together(kind, one_fold):
    random = np.random.default_rng(0)
    designs, sizes = random.uniform(1, 2, (20, 2)).repeat(2, 0), np.tile([4, 6], 20)
    data = designs * (1 + 1e-3 * random.normal(size=designs.shape))
    if kind == "a mesh size":
        data = np.column_stack([designs, sizes])
    elif kind != "near copies":
        pairs = zip(designs, sizes, strict=True)
        points = [np.mgrid[0 : a : n * 1j, 0 : b : n * 1j].reshape(2, -1).T for (a, b), n in pairs]
        inputs = {"a": designs[:, 0]} if kind == "two meshes" else {}
        data = Dataset(inputs, {"u": [x[:, 0] for x in points]}, domain=Points(points))
    for fold in every_fold(divided(data, one_fold=one_fold)):
        assert not set(fold.held_out // 2) & set(fold.training // 2)


def test_a_field_that_several_runs_share_is_held_out_whole(toy):
    a, rate = toy(10).inputs["a"].repeat(6, 0), np.random.default_rng(0).uniform(size=60)
    for fold in every_fold(divided(Dataset({"a": a, "rate": rate}, {"u": a * rate[:, None]}))):
        assert not set(fold.held_out // 6) & set(fold.training // 6)


def test_neither_the_lines_of_a_sweep_nor_outliers_are_copies():
    lines = sweep(3, 40)
    assert near_groups(lines / lines.std(0)).max() == 119
    assert near_groups(np.r_[np.linspace(0, 1, 30), 1e3, 1e6][:, None]).max() == 31


def star(inputs, steps):
    changes = np.kron(np.eye(inputs), np.linspace(0.2, 1, steps)[:, None])
    return 1 + np.vstack([np.zeros(inputs), changes])


@pytest.mark.parametrize(("inputs", "steps"), [(2, 5), (3, 6), (6, 1)])
def test_one_input_at_a_time_states_nothing(inputs, steps):
    assert "one input at a time" in divided(star(inputs, steps)).unknown


def test_runs_that_change_several_inputs_validate_a_star():
    designs = np.vstack([star(3, 6), np.random.default_rng(0).uniform(1, 2, (6, 3))])
    split = divided(designs)
    assert (split.unknown, scored_rows(split.folds.all).tolist()) == ("", list(range(19, 25)))


def test_a_small_sweep_finds_the_runs_for_a_band():
    assert len(scored_rows(divided(sweep(3, 4)).folds.all)) == 8
    assert len(scored_rows(divided(sweep(3, 4), coverage=0.9).folds.ensemble)) == 9


def test_many_runs_have_one_fold_whose_model_is_delivered():
    split = divided(np.random.default_rng(0).uniform(size=(300, 2)))
    assert [len(fold.held_out) for fold in split.folds.all] == [30]
    assert len(split.final) == 270


def test_trajectories_are_cross_validated(heat):
    split = divided(Dataset.trajectories({"u": heat(12)}))
    assert scored_rows(split.folds.all).tolist() == list(range(12))


def test_a_missing_run_does_not_part_the_loads_of_a_geometry():
    geometries = np.random.default_rng(0).uniform(size=(20, 2)).repeat(2, 0)
    for fold in every_fold(divided(np.c_[geometries, np.tile([1, 2], 20)][:39])):
        assert not set(fold.held_out // 2) & set(fold.training // 2)


def test_a_pattern_at_several_amplitudes_is_held_out_whole(toy):
    a = toy(6).inputs["a"].repeat(10, 0) * np.random.default_rng(0).uniform(1, 3, (60, 1))
    for fold in every_fold(divided(Dataset({"a": a}, {"u": a**2}))):
        assert not set(fold.held_out // 10) & set(fold.training // 10)


@pytest.mark.parametrize("outer", [lambda d, wall: d + wall, lambda d, wall: d * (1 + wall)])
def test_levels_of_a_wall_between_two_diameters_are_held_out(outer):
    inner, walls = np.random.default_rng(0).uniform(10, 30, 30), np.arange(30) % 3
    (fold,) = divided(np.c_[inner, outer(inner, 1 + walls)]).folds.all
    assert fold.held_out.tolist() == np.flatnonzero(walls == 1).tolist()


def test_a_star_is_found_beside_load_cases_and_derived_inputs():
    designs = star(3, 5).repeat(2, 0)
    others = np.c_[np.tile([1, 2], 16), designs[:, 0] / designs[:, 1]]
    assert "one input at a time" in divided(np.c_[designs, others]).unknown


def test_a_choice_in_columns_of_zeros_and_ones_is_no_star():
    random = np.random.default_rng(0)
    assert not divided(np.c_[np.eye(4)[random.integers(4, size=40)], random.random(40)]).unknown


def test_a_few_inner_runs_are_not_held_out_all_at_once():
    designs = np.random.default_rng(0).uniform(size=(100, 2))
    designs[6:, 0] = np.arange(94) % 2
    assert max(len(fold.held_out) for fold in divided(designs).folds.all) == 2
