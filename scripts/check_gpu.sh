#!/usr/bin/env bash
# Tests, benchmarks and trains on a CUDA card, and leaves all output in one folder to attach to a report.
# `make gpu-check` runs it. These variables change what it does:
#   DEVICE      cuda, or cpu to try the same steps without a card. CUDA_VISIBLE_DEVICES chooses among cards.
#   OUT         the folder, which must not exist yet
#   TEST_ARGS, BENCH_ARGS, TRAIN_ARGS   more flags for pytest, `pixelrl bench` and `pixelrl train`
set -uo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
device=${DEVICE:-cuda}
out=${OUT:-runs/gpu-check-$(date +%Y%m%d-%H%M%S)}

python - "$device" <<'PYTHON' || exit 2
import sys

import torch

device = sys.argv[1]
if device not in ("cuda", "cpu"):
    sys.exit(f"DEVICE is {device!r}. Choose cuda or cpu, and choose among cards with CUDA_VISIBLE_DEVICES.")
if device == "cuda" and not torch.version.cuda:
    sys.exit(
        f"This check needs a CUDA card, and torch {torch.__version__} was built without CUDA. On a machine where"
        " nvidia-smi shows a card, delete .venv and run make gpu-check again."
    )
if device == "cuda" and not torch.cuda.is_available():
    sys.exit("This check needs a CUDA card, and torch finds none. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
PYTHON

if [ -e "$out" ]; then
    echo "$out exists. Give another folder as OUT." >&2
    exit 2
fi
mkdir -p "$out" || exit 2
export PYTHONUNBUFFERED=1 PYTHONFAULTHANDLER=1  # so that a crash leaves its traceback in the log
trap 'exit 130' INT
failures=0

step() {
    local name=$1 start=$SECONDS outcome=passed
    shift
    echo "== $name"
    "$@" 2>&1 | tee "$out/$name.log" || { outcome="FAILED with status $?"; failures=$((failures + 1)); }
    echo "$name: $outcome, $((SECONDS - start)) s" >> "$out/summary.txt"
}

describe_machine() {
    git -C "$repository" describe --always --dirty
    python -c 'from torch.utils import collect_env; collect_env.main()'
}

step machine describe_machine
step doctor python -m pixelrl doctor --device "$device" --out "$out/doctor.png"
step tests python -m pytest -ra "$repository/tests/backend/test_cuda.py" ${TEST_ARGS:-}
step bench python -m pixelrl bench --device "$device" --out "$out/bench.json" ${BENCH_ARGS:-}
step train python -m pixelrl train --device "$device" --out "$out/run" ${TRAIN_ARGS:-}

echo "== summary"
cat "$out/summary.txt"
echo "Everything is in $out. Attach that folder to a report."
[ "$failures" -eq 0 ]
