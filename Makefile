PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt -e

.PHONY: demo test test-slow test-all lint

demo: .venv/.base
	$(BIN)/offline-lowrank run

test: CHOSEN := -m "not slow"
test-slow: CHOSEN := -m slow

# The tests start dozens of processes. Where Python writes no bytecode, each would compile the package again.
test test-slow test-all: .venv/.extras
	$(BIN)/python -m compileall -q offline_lowrank
	$(PYTEST) $(CHOSEN)

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

# Parts of MuJoCo 4 outlive a downgrade, and stop MuJoCo 3 from loading.
.venv/.extras: pyproject.toml constraints.txt | $(BIN)/python
	! $(BIN)/python -m pip show --quiet mujoco-core 2>/dev/null || $(BIN)/python -m pip uninstall --quiet --yes mujoco mujoco-core mujoco-studio
	$(INSTALL) '.[mujoco,minigrid,metaworld,ogbench,atari,box2d,arrow,sepsis,dask,onnx,tensorboard,dev]'
	touch $@ .venv/.base
