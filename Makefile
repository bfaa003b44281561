PYTHON ?= python3
# The newest JAX needs Python 3.12 or later. Take the newest there is, on the PATH or in pyenv.
NEW_PYTHON ?= $(shell for minor in $$(seq 19 -1 12); do \
	for each in python3.$$minor "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.$$minor.*/bin/python; do \
		"$$each" -c "" 2>/dev/null && echo "$$each" && exit; done; done)
SOURCES := pyproject.toml $(shell find jtensor -name __pycache__ -prune -o -print)
BIN := .venv/bin

.PHONY: demo test test-compiled test-devices test-jax-versions test-libraries sweep-libraries test-cuda-compile gpu-report lint bench coverage docs

demo: .venv/.package
	$(BIN)/python examples/tour.py

# Two workers fill two cores, where threads that spin while they wait would only slow them.
test test-compiled test-devices test-jax-versions test-libraries sweep-libraries test-cuda-compile: export OMP_NUM_THREADS = 1

test: .venv/.test
	$(BIN)/pytest -q -n 2 --dist worksteal

test-compiled: .venv/.test
	$(BIN)/pytest -q -n 2 --dist worksteal --compile tests/nn

test-devices: .venv/.test
	JTENSOR_EMULATE=cuda:2 $(BIN)/pytest -q -n 2 --dist worksteal --device cuda
	JTENSOR_EMULATE=mps $(BIN)/pytest -q -n 2 --dist worksteal --device mps

test-jax-versions: .venv/.test .venv/oldest-jax/.installed .venv/newest-jax/.installed
	$(BIN)/pytest -q -n 2 tests/test_jax_versions.py $(foreach each,oldest newest,--python=.venv/$(each)-jax/bin/python)

# The libraries are installed without bytecode, since most of their files are never imported.
test-libraries: .venv/libraries/.installed .venv/stand-in/.installed
	PYTHONDONTWRITEBYTECODE= .venv/libraries/bin/pytest -q -n 2 --dist worksteal --confcutdir=tests/libraries \
		tests/libraries --stand-in=.venv/stand-in/bin/python

sweep-libraries: .venv/sweep/.installed
	PYTHONDONTWRITEBYTECODE= .venv/sweep/bin/python -m pytest -q -n 2 --confcutdir=tests/libraries \
		tests/libraries/test_sweep.py

test-cuda-compile: .venv/cuda-compile/.installed
	JAX_PLATFORMS=cpu JTENSOR_EMULATE=cuda,tpu .venv/cuda-compile/bin/pytest -q -n 2 --dist worksteal \
		--confcutdir=tests/accelerators tests/accelerators

# It needs a Python that has a CUDA build of PyTorch, JAX's plugin, jtensor and its `test` extra, transformers and timm.
gpu-report:
	$(PYTHON) benchmarks/gpu_report.py

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --strict --follow-imports=silent --cache-dir .mypy_cache/strict examples tests/typing/scripts
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/pytest -q tests/typing/test_public_names.py
	$(BIN)/lint-imports
	$(BIN)/python tools/bind_ops.py --check

# pip compiles what it installs, PyTorch included, but not an editable package.
bench: .venv/.test
	$(BIN)/python -m compileall -q jtensor
	$(BIN)/python benchmarks/whole.py
	$(BIN)/python benchmarks/shapes.py
	$(BIN)/python benchmarks/kernel_sweep.py
	$(BIN)/python benchmarks/run.py --chart docs/speed.png
	$(BIN)/python benchmarks/generation.py
	$(BIN)/python benchmarks/exported.py

coverage: .venv/.test
	$(BIN)/python tests/opinfo/write_coverage.py

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.test: .venv/.package
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e '.[test]'
	touch $@

.venv/.lint: .venv/.test
	$(BIN)/pip install -q -e '.[lint]'
	touch $@

.venv/.docs: .venv/.package
	$(BIN)/pip install -q -e '.[docs]'
	touch $@

# These two hold no PyTorch, and only what `pip install .` brings. setuptools would keep deleted files in `build`.
.venv/oldest-jax/.installed: $(SOURCES)
	$(PYTHON) -m venv --clear $(@D)
	rm -rf build
	$(@D)/bin/pip install -q --no-compile . jax==0.5.0 jaxlib==0.5.0
	touch $@

.venv/newest-jax/.installed: $(SOURCES)
	$(or $(NEW_PYTHON),$(error install Python 3.12 or later, or set NEW_PYTHON)) -m venv --clear $(@D)
	rm -rf build
	$(@D)/bin/pip install -q --no-compile .
	touch $@

# XLA's compiler for NVIDIA's GPUs runs without one, and without NVIDIA's libraries.
.venv/cuda-compile/.installed: pyproject.toml
	$(or $(NEW_PYTHON),$(error install Python 3.12 or later, or set NEW_PYTHON)) -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile -e . pytest pytest-xdist $(addsuffix ==0.12.1,jax jax-cuda13-pjrt jax-cuda13-plugin)
	touch $@

# The wheels of torchvision and torchaudio ask for another build of PyTorch, and timm asks for torchvision.
.venv/libraries/.installed: pyproject.toml tests/libraries/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile torch==2.13.0
	$(@D)/bin/pip install -q --no-compile -e . -r tests/libraries/requirements.txt
	$(@D)/bin/pip install -q --no-compile --no-deps torchvision==0.28.0 torchaudio==2.11.1 timm==1.0.32
	touch $@

# It sees the packages of `libraries`, and adds its own with no dependencies, so that pip fetches no other PyTorch.
.venv/sweep/.installed: .venv/libraries/.installed tests/libraries/sweep-requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	echo "import site; site.addsitedir('$$(echo $(CURDIR)/.venv/libraries/lib/python*/site-packages)')" \
		> $$(echo $(@D)/lib/python*/site-packages)/libraries.pth
	$(@D)/bin/pip install -q --no-compile --no-deps -r tests/libraries/sweep-requirements.txt
	touch $@

# This one holds no PyTorch, though peft requires it.
.venv/stand-in/.installed: pyproject.toml tests/libraries/requirements.txt jtensor/_compat/stand_in.py
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install -q --no-compile -e .
	$(@D)/bin/python -m jtensor --install-as-torch
	$(@D)/bin/pip install -q --no-compile peft -c tests/libraries/requirements.txt
	touch $@
