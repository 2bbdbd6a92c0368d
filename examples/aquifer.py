"""An aquifer beside a river: netCDF runs on a stretched grid, with inactive cells.

    python examples/aquifer.py aquifer --count 60
    python examples/aquifer.py aquifer-new --count 10 --first 501 --seed 1

Steady confined flow, −div(T ∇h) = recharge − pumping, by finite volumes. The river holds the head
at y = 0, and the cells get finer towards it. The other sides are closed. An outcrop of rock, which
lies elsewhere in each run, has no values. It needs xarray and netCDF4 (the extra `netcdf`).
"""

import argparse
from pathlib import Path

import numpy as np
import xarray
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import erf

LENGTH, WIDTH, THICKNESS = 800.0, 400.0, 20.0  # m
RIVER_LEVEL = 50.0  # m
WELL, WELL_RADIUS = (600.0, 150.0), 35.0  # m
FILL_VALUE = -9999.0

X_EDGES = np.linspace(0, LENGTH, 33)
Y_EDGES = WIDTH * np.expm1(2.5 * np.linspace(0, 1, 25)) / np.expm1(2.5)
X, Y = ((edges[1:] + edges[:-1]) / 2 for edges in (X_EDGES, Y_EDGES))
DX, DY = np.diff(X_EDGES), np.diff(Y_EDGES)[:, None]


def draw(random):
    """The conductivity (y, x) in m/s, the well's rate in m³/s and the recharge in m/s."""
    waves_x, waves_y = np.arange(5), np.arange(4)
    decay = (1 + 0.3 * (waves_x[:, None] ** 2 + waves_y**2)) ** 0.75
    amplitudes = 0.6 * random.normal(size=decay.shape) / decay
    along_x = np.cos(np.pi * np.outer(waves_x, X / LENGTH))
    along_y = np.cos(np.pi * np.outer(Y / WIDTH, waves_y))
    conductivity = 2e-4 * np.exp(along_y @ amplitudes.T @ along_x)
    rate, recharge = random.uniform(2e-3, 1e-2), random.uniform(5e-9, 2e-8)
    rock_x, rock_y, rock_radius = random.uniform([150, 100, 50], [400, 220, 80])
    conductivity[np.hypot(X - rock_x, Y[:, None] - rock_y) < rock_radius] = np.nan
    return conductivity, rate, recharge


def simulate(conductivity, rate, recharge):
    """The head (y, x) in m, and the Darcy velocity (y, x, 2) in m/s."""
    active = np.isfinite(conductivity)
    # Half a cell resists the flow by its length over its transmissivity, and rock without end.
    resistivity = np.where(active, 1 / (THICKNESS * conductivity), np.inf)
    half_x, half_y = DX / 2 * resistivity, DY / 2 * resistivity
    across_x = DY / (half_x[:, 1:] + half_x[:, :-1])
    across_y = DX / (half_y[1:] + half_y[:-1])
    to_river = DX / half_y[0]

    cells = np.arange(active.size).reshape(active.shape)
    first = np.concatenate([cells[:, :-1], cells[:-1]], axis=None)
    second = np.concatenate([cells[:, 1:], cells[1:]], axis=None)
    conductances = np.concatenate([across_x, across_y], axis=None)
    links = sparse.coo_array((conductances, (first, second)), shape=(active.size, active.size))
    links = links + links.T
    diagonal = links.sum(axis=1) + ~active.ravel()
    diagonal[cells[0]] += to_river

    well_x = np.diff(erf((X_EDGES - WELL[0]) / WELL_RADIUS)) / 2
    well_y = np.diff(erf((Y_EDGES - WELL[1]) / WELL_RADIUS)) / 2
    inflow = active * (recharge * DX * DY - rate * np.outer(well_y, well_x))
    matrix = sparse.csc_array(sparse.diags_array(diagonal) - links)
    rise = spsolve(matrix, inflow.ravel()).reshape(active.shape)

    # The flow through each face, of which a cell gets the mean.
    flow_x = np.pad(-across_x * np.diff(rise, axis=1), [(0, 0), (1, 1)])
    flow_y = np.vstack([-to_river * rise[0], -across_y * np.diff(rise, axis=0), 0 * DX])
    means = [(flow_x[:, 1:] + flow_x[:, :-1]) / 2 / DY, (flow_y[1:] + flow_y[:-1]) / 2 / DX]
    head, velocity = RIVER_LEVEL + rise, np.stack(means, axis=-1) / THICKNESS
    head[~active] = velocity[~active] = np.nan
    return head, velocity


def write_runs(folder, count, first=1, seed=0):
    """Write run_001.nc, run_002.nc and so on."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    coordinates = {"x": ("x", X, {"units": "m"}), "y": ("y", Y, {"units": "m"})}
    for number in range(first, first + count):
        conductivity, rate, recharge = draw(random)
        head, velocity = simulate(conductivity, rate, recharge)
        about_k = {"units": "m/s", "long_name": "hydraulic conductivity"}
        variables = {
            "K": (("y", "x"), conductivity, about_k),
            "rate": ((), rate, {"units": "m3/s"}),
            "recharge": ((), recharge, {"units": "m/s"}),
            "head": (("y", "x"), head, {"units": "m"}),
            "velocity": (("y", "x", "component"), velocity, {"units": "m/s"}),
        }
        run = xarray.Dataset(variables, coordinates | {"component": ["u", "v"]})
        masked = {name: {"_FillValue": FILL_VALUE} for name in ("K", "head", "velocity")}
        run.to_netcdf(folder / f"run_{number:03}.nc", encoding=masked)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=60, help="how many runs")
    parser.add_argument("--first", type=int, default=1, help="the number of the first")
    parser.add_argument("--seed", type=int, default=0, help="give new runs a new one")
    write_runs(**vars(parser.parse_args()))

# Then:
#   oplearn inspect aquifer
#   oplearn fit aquifer --inputs K,rate,recharge --outputs head,velocity --out aquifer-fit
#   oplearn predict aquifer-fit aquifer-new --out aquifer-predicted.nc
