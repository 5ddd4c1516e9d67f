# Each target makes what it needs in .venv, from Python 3.11 or newer.
# ARGS goes to the tool, as in: make test ARGS="-k sweep". PYTHON picks the interpreter.

VENV := .venv
RUN := $(VENV)/bin/python -m
PYTHON ?= $(shell for name in python3 python3.11 python3.12 python3.13 python3.14 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$name && break; done)

TWO_WORKERS := --numprocesses 2 --dist loadfile

.PHONY: lab test test-oldest lint bench venv
.NOTPARALLEL:

lab: with-tutorials
	$(RUN) ascviz lab $(ARGS)

test: with-test
	$(RUN) pytest $(TWO_WORKERS) $(ARGS)

# The quick tests, on the oldest version of each dependency that pyproject.toml allows.
test-oldest: venv
	$(RUN) venv --clear $(VENV)/oldest
	$(VENV)/bin/python scripts/oldest_versions.py > $(VENV)/oldest/constraints.txt
	$(VENV)/oldest/bin/python -m pip install --quiet --constraint $(VENV)/oldest/constraints.txt \
		--editable ".[test]"
	$(VENV)/oldest/bin/python -m pytest $(TWO_WORKERS) -m "not slow and not browser" $(ARGS)

lint: with-test with-lint
	$(RUN) ruff check . .ci/replay-binder
	$(RUN) ruff format --check . .ci/replay-binder
	$(RUN) mypy
	$(VENV)/bin/lint-imports

bench: with-test
	$(RUN) benchmarks $(ARGS)

# An environment whose pip does not run was cut short or has lost its Python, so it is made anew.
venv:
	@$(RUN) pip --version >/dev/null 2>&1 || { \
		python="$(PYTHON)"; \
		[ -n "$$python" ] || { echo "ascviz needs Python 3.11 or newer. Install it, or" \
			"name it with PYTHON=/path/to/python." >&2; exit 1; }; \
		echo "Making $(VENV) with $$python"; \
		"$$python" -m venv --clear $(VENV); }

# Installs the project with one extra. The stamp is written last, and names what it is good for.
with-%: venv
	@wanted="$$(pwd -P) $$(cksum < pyproject.toml)"; stamp=$(VENV)/.with-$*; \
	[ "$$(cat $$stamp 2>/dev/null)" = "$$wanted" ] || { \
		$(RUN) pip install --editable ".[$*]" && echo "$$wanted" > $$stamp; }
