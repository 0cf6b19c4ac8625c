#!/usr/bin/env bash
# The CUDA tests, and then the GPU's speed table. Arguments are folders of real graphs, as for speed.py.
set -euo pipefail
here=$(dirname "$0")

python -m pytest -q -m cuda -n 4 "$here/../tests"
python "$here/speed.py" --device cuda --seconds 0.2 --only '^(?!.*100M)' --methods '^(?!portable)' \
  ${1:+--graphs "$@"} -o "$here/results/cuda.csv"
python "$here/speed_report.py" "$here/results/cuda.csv"
