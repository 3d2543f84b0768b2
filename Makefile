PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

VERSIONS ?= 3.11 3.12 3.13 3.14 3.14t 3.15
STACK := tests/stack tests/diagnosis
TESTS ?= tests/splitter tests/runtime/test_pools.py tests/capture/test_tstrings.py
QUICK := $(addprefix tests/,base capture config errors formats local privacy recovery remote) \
    $(addprefix tests/retry/test_,engine.py envelope.py) \
    $(addprefix tests/splitter/test_,facts.py fingerprints.py gate.py names.py rule.py templates.py) \
    $(addprefix tests/project/test_,api.py testing.py) \
    tests/plugins/test_sentry.py
NOT_QUICK := tests/remote/test_reaching.py tests/recovery/test_agent.py tests/recovery/test_streaming.py

.PHONY: demo quick test test-stack test-frozen test-pythons test-windows lint bench bench-scale bench-privacy

demo: $(VENV)/.runtime
	$(BIN)/telemetry demo

quick: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile $(QUICK) $(addprefix --ignore=,$(NOT_QUICK))

test: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist loadfile $(addprefix --ignore=,$(STACK))

test-stack: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist loadfile $(STACK)

test-frozen: $(VENV)/.frozen
	$(BIN)/pytest -n 2 --dist loadfile tests/frozen

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

# Uses pythonX.Y from PATH, or else installs it from conda-forge with micromamba.
# A version that ends in t is free-threaded. Only wheels are installed, as on a machine with no compiler.
test-pythons:
	set -e; for version in $(VERSIONS); do \
	    python=python$$version; \
	    if ! $$python -c '' 2>/dev/null; then \
	        python=.tools/conda$$version/bin/python; \
	        case $$version in *t) package=python-freethreading=$${version%t};; *) package=python=$$version;; esac; \
	        test -x $$python || micromamba create -qy -p $(CURDIR)/.tools/conda$$version -c conda-forge $$package; \
	    fi; \
	    PIP_ONLY_BINARY=:all: $(MAKE) PYTHON=$$python VENV=.tools/venv$$version .tools/venv$$version/.test; \
	    .tools/venv$$version/bin/pytest -n 3 --dist loadfile $(TESTS); \
	done

include tests/windows/tools.mk

test-windows: $(VENV)/.dev $(WINDOWS)/wine/.unpacked $(WINDOWS_HOME)/.installed
	WINDOWS_PYTHON=$(WINDOWS_PYTHON) $(BIN)/pytest tests/windows

bench: $(VENV)/.bench
	PYTHONPATH=tests $(BIN)/python benchmarks/speed.py

bench-scale: $(VENV)/.bench
	PYTHONPATH=tests $(BIN)/python benchmarks/sending.py
	PYTHONPATH=tests $(BIN)/python benchmarks/recovery.py
	$(BIN)/python benchmarks/reading.py

bench-privacy: $(VENV)/.bench
	PYTHONPATH=tests $(BIN)/python benchmarks/privacy.py
	$(BIN)/python benchmarks/cpython_messages.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
