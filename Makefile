PYTHON ?= $(shell command -v python3.11 || command -v python3.12 || command -v python3)
# PyPI's Linux torch brings gigabytes of CUDA. Without an NVIDIA driver, PyTorch's CPU build is tried first.
CPU_TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
TORCH := $(shell grep '^torch==' requirements.lock)

.PHONY: train test lint pytest gpu-check figures study-figures dmc100k-figures

train: .venv/installed
	@sh scripts/system_packages.sh g++ libegl1 libgl1-mesa-dri libopengl0
	$(BIN)/python train.py $(ARGS)

test: lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

pytest: .venv/installed-dev
	@sh scripts/system_packages.sh g++ libegl1 libgl1-mesa-dri libopengl0 libosmesa6
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

gpu-check: .venv/installed-dev
	@sh scripts/system_packages.sh g++ libegl1 libgl1-mesa-dri libopengl0
	@PATH="$(abspath $(BIN)):$$PATH" bash scripts/check_gpu.sh

figures: .venv/installed-dev
	$(BIN)/pixelrl bench --precision float32 --only baseline peer fast --out experiments/bench.json
	$(BIN)/pixelrl ablate experiments/twenty_tasks/grid.yaml --out runs/twenty_tasks --drop-replay
	$(BIN)/python experiments/publish.py runs/twenty_tasks experiments/twenty_tasks
	$(BIN)/python experiments/film_policies.py runs/twenty_tasks docs/images/twenty_tasks.gif

study-figures: .venv/installed
	$(BIN)/pixelrl ablate examples/study/grid.yaml --out runs/example --drop-replay
	$(BIN)/python experiments/publish.py runs/example examples/study curves_frames differences
	$(BIN)/pixelrl ablate experiments/study_check/grid.yaml --out runs/study_check --drop-replay
	$(BIN)/python experiments/publish.py runs/study_check experiments/study_check

# A study that goes on keeps its baseline.csv, which has the rounds from the days of its earlier runs.
dmc100k-figures: .venv/installed
	test -d runs/dmc100k || rm -f experiments/dmc100k/baseline.csv
	$(BIN)/python experiments/time_baseline.py experiments/dmc100k/baseline.csv
	$(BIN)/pixelrl ablate experiments/dmc100k/grid.yaml --out runs/dmc100k --drop-replay --workers 1
	$(BIN)/python experiments/time_baseline.py experiments/dmc100k/baseline.csv
	$(BIN)/python experiments/publish.py runs/dmc100k experiments/dmc100k

.venv/created:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 13) or sys.exit("pixelrl needs Python 3.11 or 3.12, and this is %d.%d. Run make with PYTHON=/path/to/python3.12, or use environment.yml." % sys.version_info[:2])'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/system_packages.sh python3-venv
	$(PYTHON) -m venv .venv
	@if [ -n "$(CPU_TORCH_INDEX)" ] && [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null; then \
		$(PIP) --no-deps --retries 1 --index-url $(CPU_TORCH_INDEX) $(TORCH) || echo "Taking torch from PyPI instead."; fi
	@touch $@

.venv/installed: .venv/created pyproject.toml requirements.lock
	$(PIP) --constraint requirements.lock --editable .
	@touch $@

.venv/installed-dev: .venv/created pyproject.toml requirements.lock
	$(PIP) --constraint requirements.lock --editable '.[dev]'
	$(PIP) --no-deps metaworld==3.1.2  # it asks for an older MuJoCo, and runs under ours
	@touch $@ .venv/installed
