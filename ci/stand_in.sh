#!/usr/bin/env bash
# Run the GPU check without a card, on the stand-in in the given folder. It needs uv and gcc.
set -euo pipefail
stand_in=$(realpath "$1")
cd "$(dirname "$0")/.."

# The stand-in needs these releases, and two builds of CuPy cannot share an environment.
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
printf '%s\n' cupy-cuda12x nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 > "$folder/excluded"
uv venv --quiet "$folder/env"
uv pip install --quiet --python "$folder/env" --excludes "$folder/excluded" -e ".[test]" \
  "cupy-cuda13x==14.2.*" "nvidia-cuda-nvrtc==13.0.*" "nvidia-cuda-runtime==13.0.*"

PYTHONPATH=$stand_in "$folder/env/bin/python" ci/gpu_check.py --stand-in mockcard --out "$folder/out"
