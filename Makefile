# make run     train a model, measure it, and register it in Ollama (flags go in ARGS="...")
# make study   every variant, compared, with the page (ARGS="--seeds 1337 1338 1339" for three seeds)
# make original
#              the original experiment by its own recipe, with each figure beside the original's
# make recheck, extend, thirty, long, multiply, curve, emerge, cheat, cipher or ladder
#              one experiment, from training to its part of the page
# make testbench
#              which instrument catches which model (ARGS="--instrument my_metric.py" scores your own)
# make playground
#              train small models, and build the page on which their thinking can be edited
# make real    a reasoning model through every instrument (ARGS="--ollama qwen3")
# make test    the test suite, against a real Ollama, llama-server, Chromium and Firefox, which it installs if need be
# make check   lint, types, and the tests that need no training or server: about a minute
# make lint    ruff and mypy
# make bench   the CPU benchmarks
# make gpu     the GPU tests and benchmarks

PYTHON ?= python3
BIN := .venv/bin
SERVERS := $(CURDIR)/.servers
test bench: export PATH := $(PATH):$(SERVERS)/ollama/bin:$(SERVERS)/llama/bin:$(SERVERS)/chromium/bin:$(SERVERS)/firefox/bin

EXPERIMENTS := recheck extend thirty long multiply curve emerge cheat cipher ladder

.PHONY: run study original testbench playground real $(EXPERIMENTS) test check lint bench gpu servers browser

run: .venv/.installed
	$(BIN)/python reasoning/run_all.py $(ARGS)

study: .venv/.installed
	@$(BIN)/python reasoning/study.py $(ARGS)

original: .venv/.installed
	@$(BIN)/python reasoning/original.py $(ARGS)

testbench: .venv/.installed
	@$(BIN)/python reasoning/testbench.py $(ARGS)

playground: .venv/.installed
	@$(BIN)/python reasoning/playground.py --small $(ARGS)

real: .venv/.installed
	@$(BIN)/python reasoning/real_model.py $(ARGS)

$(EXPERIMENTS): .venv/.installed
	@$(BIN)/python reasoning/experiment.py $@ $(ARGS)

# The tests' models are too small to keep two cores busy, so files run side by side. A third fills their waits.
test: .venv/.test servers browser
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

check: lint .venv/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not slow" $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.benchmarks servers
	$(BIN)/python -m benchmarks.run_all --device cpu $(ARGS)

gpu: .venv/.benchmarks .venv/.test
	$(BIN)/python -m benchmarks.run_all --device cuda $(ARGS)

servers: .venv/.servers
	@$(BIN)/python tests/install_programs.py ollama llama-server

browser: .venv/.servers .venv/.test
	@$(BIN)/python tests/install_programs.py chromium geckodriver

.venv/.installed: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/.test .venv/.lint .venv/.benchmarks .venv/.servers: .venv/.%: .venv/.installed
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
