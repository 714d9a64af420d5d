PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: setup demo test test-slow test-deploy bench lint format constraints

setup: .venv/installed

# Any Python can install uv. It runs outside the checkout, where pyenv would demand .python-version's.
.uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv

# uv finds or downloads the Python that .python-version names.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	touch $@

constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --no-annotate --extra dev pyproject.toml \
		--custom-compile-command 'make constraints' --output-file constraints.txt

demo: setup
	$(BIN)/fedmt train demo

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow and not deploy'

test-slow: setup
	$(BIN)/pytest -n 2 -m slow -rs

# Needs root, iproute2 and Caddy. ONLY=plain runs just the plain TLS run.
test-deploy: setup
	$(BIN)/pytest -m deploy -k '$(ONLY)' -rs

# docs/performance.md says how to set up the peers that MERITOPT and JOEY name.
bench: setup
	$(BIN)/python benchmarks/speed.py $(ROWS) $(if $(MERITOPT),--meritopt $(MERITOPT)) $(if $(JOEY),--joey $(JOEY))

# The checkers do not follow setuptools' package-dir, so they get the installed layout as links.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/view && mkdir -p build/view/fedmt
	ln -s "$(CURDIR)"/fedmt/* $(foreach name,strategies clients server configs,"$(CURDIR)/$(name)") build/view/fedmt
	cd build/view && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p fedmt

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
