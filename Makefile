PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# CUDA 13 needs driver 580. On an older one, CUDA 12 is installed instead; CUDA=12 or CUDA=13 decides by hand.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -o -m1 '^[0-9]*')
CUDA ?= $(if $(filter 3% 4% 52% 53% 54% 55% 56% 57%,$(DRIVER)),12,13)

.PHONY: lab test lint bench gpu course

lab: .venv/lab
	$(BIN)/jupyter lab notebooks/01_first_kernel.ipynb --ip=127.0.0.1 --allow-root --LabApp.news_url= \
		--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate $(JUPYTER_ARGS)

test: lint
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --nbmake tests notebooks

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/bench
	for benchmark in compiler cpu_device launches editor tuning; do $(BIN)/python benchmarks/$$benchmark.py || exit; done

# Everything that needs a GPU: the device suite, then the GPU benchmarks.
gpu: .venv/bench
	KERNELLAB_DEVICE=cuda $(BIN)/python -m kernellab doctor
	$(BIN)/pytest -m gpu tests
	$(BIN)/python benchmarks/gpu.py

# Runs the course with an empty journal, and saves its outputs.
course: .venv/test
	KERNELLAB_DATA_DIR=$$(mktemp -d) $(BIN)/jupyter execute --inplace notebooks/*.ipynb

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/lab: pyproject.toml kernellab/labextension/source.sha256 | .venv/pyvenv.cfg
	$(BIN)/pip install --editable '.[cu$(CUDA)]'
	$(BIN)/jupyter labextension disable --level=sys_prefix @jupyterlab/apputils-extension:announcements
	touch $@

# The browser tests run on both of ipykernel's major versions.
.venv/test: .venv/lab
	$(BIN)/pip install --editable '.[cu$(CUDA),test]'
	$(BIN)/pip install --no-deps --upgrade --target .venv/ipykernel6 'ipykernel<7'
	touch $@

.venv/bench: .venv/test
	$(BIN)/pip install --editable '.[cu$(CUDA),test,bench]'
	touch $@
