# uv creates .venv with the Python that .python-version names, and downloads that Python if it is missing.
LOCAL_UV := .tools/bin/uv
UV := $(or $(shell command -v uv),$(LOCAL_UV))
BIN := .venv/bin
PYTEST := CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest

.PHONY: run test pytest install lint upgrade bench bench-gateway bench-engine redis test-tools

run: .venv/installed redis
	@$(BIN)/offhook serve $(ARGS)

test:
	$(MAKE) -j3 lint pytest

# A real-time test can miss a deadline while the others saturate the CPU, so failed tests run again, one at a time.
pytest: install .venv/official/installed test-tools
	$(BIN)/python -m compileall -q offhook benchmarks tests/support
	$(PYTEST) -n 5 --dist loadgroup $(ARGS) || { [ $$? = 1 ] && $(PYTEST) --last-failed $(ARGS); }

install: .venv/installed-for-tests

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	nice -n 19 $(BIN)/mypy
	$(BIN)/lint-imports

upgrade: | $(UV)
	$(UV) lock --upgrade

bench: bench-gateway bench-engine

bench-gateway: install .venv/pipecat/installed redis
	$(BIN)/python -m benchmarks.gateway --pipecat .venv/pipecat/bin/python $(ARGS)

bench-engine: install redis
	$(BIN)/python -m benchmarks.engine $(ARGS)

redis:
	@sh deploy/install.sh redis-server

test-tools:
	@sh deploy/install.sh redis-server nginx sipp kamailio openssl chromium

# Runs in / because pyenv's python3 fails in a directory whose .python-version is not installed.
$(LOCAL_UV):
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet --disable-pip-version-check "uv>=0.14"

.venv/installed: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --frozen --inexact --no-dev --extra cpu
	touch $@

.venv/installed-for-tests: .venv/installed
	$(UV) sync --frozen --all-extras
	touch $@

.venv/official/installed: tests/engine/backends/qwen3/official-requirements.txt .python-version | .venv/installed
	rm -rf $(@D)
	$(UV) pip install --python .venv --no-deps --target $(@D) -r $<
	touch $@

.venv/pipecat/installed: benchmarks/pipecat/requirements.txt .python-version | .venv/installed
	$(UV) venv --clear $(@D)
	$(UV) pip install --python $(@D) -r $<
	touch $@
