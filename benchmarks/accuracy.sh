#!/bin/sh
# The rows of docs/results.md. Run it from the project's folder. After a stop, run it again.
set -eu
rows() { oplearn benchmark --problems "$1" --networks "$2" --minutes "$3" --out results/accuracy; }

rows vorticity fno 5
rows poisson-shapes transformer 5
rows darcy,navier-stokes,transport-discontinuous fno 3
rows darcy,transport-discontinuous fno-large 10
rows allen-cahn fno 1
oplearn benchmark --networks auto --out results/plain
cp results/plain/results.json benchmarks/results/plain.json
export OMP_NUM_THREADS=1
rows navier-stokes fno-local 10
rows wave fno 2
rows transport-smooth fno 1.5
rows poisson,burgers,burgers-trajectories fno 1
rows poisson,wave fno-fourier 1
rows antiderivative,diffusion-reaction deeponet 1
rows darcy transformer 0.5
oplearn benchmark --networks deeponet,cno,mlp --minutes 0.5 --out results/accuracy

cp results/accuracy/results.json benchmarks/results/accuracy.json
mkdir -p docs/images/results
for problem in darcy poisson wave transport-smooth transport-discontinuous allen-cahn navier-stokes; do
    cp "results/accuracy/$problem.png" docs/images/results
done
