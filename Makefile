PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
LOCK := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: setup run arm-kit test test-hard test-real test-arm test-commits test-slurm test-conda test-vulkan test-cuda lint lock schema

setup: .venv/installed

.venv/installed: envs/workflow.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --require-hashes -r envs/workflow.txt
	$(PIP) --no-build-isolation --editable .
	-$(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib scripts
	touch $@

.venv/linters: envs/lint.txt .venv/installed
	$(PIP) --require-hashes -r envs/lint.txt
	touch $@

run: setup
	$(BIN)/python -m snakemake --cores all

# Hundreds of processes import the package, and may not be allowed to keep its bytecode.
test: setup
	$(BIN)/python -m compileall -qq scripts
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest --numprocesses 3

test-hard: setup
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m hard -k '$(ONLY)' --verbose --durations 10

# The default study and the examples, on real llama.cpp, into ./results.
test-real: setup
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m real -k '$(ONLY)' --verbose --durations 10

arm-kit: .arm/aarch64.cmake

.arm/aarch64.cmake: envs/arm-kit.sh
	envs/arm-kit.sh .arm

test-arm: setup arm-kit
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m arm -k '$(ONLY)' --verbose --durations 10

test-commits: setup
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m commits --verbose

.venv/slurm: envs/slurm.txt .venv/installed
	$(PIP) --require-hashes -r envs/slurm.txt
	touch $@

# Needs root, and Debian's slurm-wlm, munge and iproute2.
test-slurm: .venv/slurm
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m slurm -k '$(ONLY)' --verbose --durations 10

test-conda: setup
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m conda --verbose

# Debian 12's headers are too old for llama.cpp, and its software driver crashes in flash attention.
.vulkan/include:
	micromamba create --quiet --yes --prefix $(CURDIR)/.vulkan --channel conda-forge libvulkan-headers mesa-lavapipe

# Needs micromamba, and Debian's libvulkan-dev, glslc, spirv-headers and vulkan-tools.
test-vulkan: export VULKAN_SDK = $(CURDIR)/.vulkan
test-vulkan: export VK_DRIVER_FILES = $(CURDIR)/.vulkan/share/vulkan/icd.d/lvp_icd.$(shell uname -m).json
test-vulkan: setup .vulkan/include
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m vulkan -k '$(ONLY)' --verbose --durations 10

# Needs an NVIDIA card, and the toolkit with cuBLAS and CUPTI.
test-cuda: setup
	LLAMA_ASSAY_MIRRORS_ONLY=1 $(BIN)/python -m pytest -m cuda -k '$(ONLY)' --verbose --durations 10

lint: .venv/linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/snakefmt --check Snakefile rules

# Needs uv.
lock:
	$(LOCK) pyproject.toml --extra test -o envs/workflow.txt
	$(LOCK) pyproject.toml --extra test --extra lint -c envs/workflow.txt -o envs/lint.txt
	$(LOCK) pyproject.toml --extra test --extra slurm -c envs/workflow.txt -o envs/slurm.txt
	$(LOCK) envs/converter.in -o envs/converter.txt

schema: setup
	$(BIN)/python -c 'import json; from llama_assay.workflow.planner import study_schema; print(json.dumps(study_schema(), indent=1))' > config/study.schema.json
	$(BIN)/python -c 'import json; from llama_assay.report.for_scripts import Answer; print(json.dumps(Answer.model_json_schema(mode="serialization"), indent=1))' > config/summary.schema.json
