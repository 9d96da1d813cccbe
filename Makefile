# Needs only Python 3.11+ and make. Everything is installed into .venv, and output goes to out/.
PYTHON ?= python3
BIN := .venv/bin

# A strict editable install links each file by name, so it is made again when files come or go.
SOURCES := $(shell find bench reference_impl reports workloads -type f ! -name '*.pyc' | sort | cksum | cut -d' ' -f1)
INSTALL := $(BIN)/python -m pip install --quiet --config-settings editable_mode=strict --editable
BASE := .venv/base-$(SOURCES)
DEV := .venv/dev-$(SOURCES)

.PHONY: report test test-kube test-install lint lint-go bench reference sample-report install clean

report: $(BASE)  ## every fix off against on, into out/report.md
	$(BIN)/schedleak compare --out out

test: $(DEV)
	$(BIN)/pytest -n auto

test-kube: $(DEV)  ## real kube-scheduler binaries, which it downloads or builds once
	$(BIN)/pytest -n 2 -m 'kube and not slow'

test-install: $(DEV)  ## the walkthroughs from a built wheel, up to their first real binary
	$(BIN)/pytest -m 'wheel and not slow' tests/manual

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-go: $(DEV)  ## gofmt and go vet; it installs Go if there is none
	$(BIN)/python tests/lint_go.py

bench: $(BASE)  ## the pytest-benchmark suite, into out/bench.json
	mkdir -p out
	$(BIN)/pytest bench/timing --benchmark-json=out/bench.json --benchmark-columns=median,iqr,rounds

reference: $(BASE)  ## the tables of options, result fields and the Action's inputs, from the code
	$(BIN)/python tests/reference_pages.py

sample-report: $(DEV)  ## docs/sample-report; the first time, it downloads two releases of Kubernetes
	$(BIN)/schedleak compare done-on-skip --real --out out/sample/real
	$(BIN)/schedleak compare done-before-bind release-late-allocation --out out/sample/model
	$(BIN)/python tests/sample_report.py out/sample/real out/sample/model

install: $(DEV)

clean:
	rm -rf .venv build out *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BASE): pyproject.toml | $(BIN)/python
	$(INSTALL) .
	@rm -f $(filter-out $(DEV),$(wildcard .venv/base-* .venv/dev-*))
	touch $@

$(DEV): pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]'
	rm -f .venv/base-* .venv/dev-*
	touch $@ $(BASE)
