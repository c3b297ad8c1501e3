# `make help` lists the targets and variables.

PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
RUNS ?= runs
RUNS_TYPED := $(filter-out file,$(origin RUNS))
# As typed, even with a dollar sign.
override RUNS := $(value RUNS)
override DATA := $(value DATA)
$(if $(filter runs_dir=% +runs_dir=% ++runs_dir=%,$(subst ',,$(ARGS))),$(error Give the runs' folder as RUNS=, and not in ARGS))

BIN := $(VENV)/bin
comma := ,
space := $() $()
commas = $(subst $(space),$(comma),$(strip $(subst $(comma),$(space),$(1))))
quote = '$(subst ','\'',$(1))'
INSTALLED := $(VENV)/installed-$(subst $(comma),-,$(call commas,$(EXTRAS)))

OVERRIDES = $(call quote,runs_dir=$(RUNS)) \
	$(if $(SCALE),scale=$(SCALE)) \
	$(if $(SEEDS),$(call quote,seed=$(call commas,$(SEEDS)))) \
	$(if $(PROTOCOL),protocol=$(PROTOCOL)) \
	$(if $(DATA),$(call quote,data_dir=$(DATA))) \
	$(if $(LAUNCHER),hydra/launcher=$(LAUNCHER)) \
	$(ARGS)

# Trains what is missing of experiment $(1), then makes the report named after the target.
define reproduce
$(BIN)/cstar-train -m experiment=$(1) $(strip $(OVERRIDES))
$(if $(findstring dry_run=true,$(ARGS)),,$(BIN)/cstar-report $@ --runs $(call quote,$(RUNS)))
endef

TARGETS := $(shell sed -n 's/^\([a-z0-9-]*\):.*\#\# .*/\1/p' Makefile)
.PHONY: $(TARGETS)
$(filter-out help,$(TARGETS)): | $(INSTALLED)
.DEFAULT_GOAL := help

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' Makefile
	@echo
	@echo "Variables: SCALE=paper|laptop|smoke  SEEDS=0,1,2  PROTOCOL=paper|fair  DATA=folder"
	@echo "           RUNS=folder  LAUNCHER=basic|joblib|slurm  ARGS='key=value ...'  EXTRAS=dev,cuda"

setup: ## Install the pinned versions into .venv; every other target does so when needed

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		-c constraints.txt -e '.[$(call commas,$(EXTRAS))]'
	touch $@

demo: ## Both nets on scikit-learn's digits, with no download
	$(call reproduce,demo)

data: ## Download MNIST, Kuzushiji-MNIST and Fashion-MNIST ahead of time
	$(BIN)/cstar-data $(if $(DATA),--data-dir $(call quote,$(DATA)))

table1: ## Commutative against noncommutative nets, 5 to 40 sub-models
	$(call reproduce,table1)

table2: ## The same at equal parameter counts, on 5,000 images
	$(call reproduce,table2)

table3: ## Three data sets in one net
	$(call reproduce,table3)

figure1: ## Ours, not the paper's: how strongly Table 3's sub-models draw on each other
	$(call reproduce,table3)

controls: ## Table 2 with partners that bring no new data, or wrong labels
	$(call reproduce,controls)

sensitivity: ## Table 2's commutative net under other initialisations and Listing 1's bias
	$(call reproduce,sensitivity)

claims: ## The verdict on each of the paper's claims, from the published records or RUNS
	$(BIN)/cstar-report claims --out $(call quote,$(RUNS)/reports) \
		--runs $(if $(RUNS_TYPED),$(call quote,$(RUNS)),results/records)

# Sum of digits
table4: ## Sum of digits: the group net against DeepSets
	$(call reproduce,table4)

figure5: ## Their test accuracy during training, on 10,000 sets
	$(call reproduce,table4 $(if $(findstring train_size=,$(ARGS)),,train_size=10000))

figure9: ## The same at five learning rates
	$(call reproduce,table4 $(if $(findstring train_size=,$(ARGS)),,train_size=10000) \
		$(if $(findstring lr=,$(ARGS)),,lr=$(call commas,1e-4 3e-4 1e-3 3e-3 1e-2)))

set-sizes: ## Accuracy and time per step for sets of 2 to 5 digits
	$(call reproduce,set_sizes)

# Images and chairs

# Data set $(1), unless ARGS names another or a path.
pictures = image2d$(if $(findstring dataset=,$(ARGS))$(findstring dataset.path=,$(ARGS)),, dataset=$(1))

figure2: ## Images: PSNR and one image during training, on ukiyo-e
	$(call reproduce,$(call pictures,ukiyoe))

figure3: ## Images: the ground truth beside both nets, on cats
	$(call reproduce,$(call pictures,afhq))

figure6: ## The same on ukiyo-e
	$(call reproduce,$(call pictures,ukiyoe))

figure7: ## Images: ten times the steps, on cats
	$(call reproduce,figure7)

table5: ## Chairs: PSNR on unseen poses
	$(call reproduce,table5)

figure4: ## Each chair from an unseen pose, and on a turntable
	$(call reproduce,table5)

figure8: ## One chair from several unseen poses
	$(call reproduce,table5)

# Sets of any size
sets: ## Distances within sets of points, and sums of digits: Hecke algebras against DeepSets and attention
	$(call reproduce,sets)

# Sub-models that share weights
sharing: ## 100 sub-models under shifts: hubs against separate nets, FedAvg and other baselines
	$(call reproduce,sharing)

shared-pictures: ## Twenty images through hubs, against separate nets of the same size in all
	$(call reproduce,shared_pictures)

SPLITS ?= 43 0 1 2 3 4
heart: ## Heart disease at four hospitals: every way to share, on FLamby's split and on five others
	folders=$$($(BIN)/python scripts/heart.py $(call quote,$(RUNS)/heart) $(SPLITS) \
		$(if $(DATA),--data-dir $(call quote,$(DATA)))) && \
	$(BIN)/cstar-train -m experiment=heart dataset.path="$$folders" $(if $(SEEDS),,seed=0) \
		$(strip $(OVERRIDES))
	$(if $(findstring dry_run=true,$(ARGS)),,$(BIN)/cstar-report $@ --runs $(call quote,$(RUNS)))

# Other algebras
algebras: ## One classifier per algebra, dense and convolutional, at equal parameter counts
	$(call reproduce,algebras)

convolutional: ## Table 1 with convolutional sub-models
	$(call reproduce,convolutional)

rotations: ## Rotated digits: a plain CNN against nets over p4 and p4m
	$(call reproduce,rotations)

# Functions and operators
functions: ## A net over C(Z), scored between the angles that it trained at
	$(call reproduce,functions)

operators: ## Nets over operators on L², trained on one grid and scored on a finer one
	$(call reproduce,operators)

darcy: ## Darcy flow in two dimensions, with gaps in the input: a Fourier net and its baselines
	$(call reproduce,darcy)

universality: ## Error against width for the shallow net over matrices
	$(call reproduce,universality)

# Geometry
nbody: ## Five charged particles: equivariant nets against EGNN and a plain MLP
	$(call reproduce,nbody)

dashboard: ## Save a W&B report with plots and tables of RUNS
	$(BIN)/python scripts/dashboard.py --runs $(call quote,$(RUNS)) $(ARGS)

sync: ## Upload the finished runs' offline logs to W&B
	$(BIN)/python scripts/sync.py --runs $(call quote,$(RUNS)) $(ARGS)

publish: ## Copy the finished records in RUNS to results/
	$(BIN)/python scripts/publish.py $(call quote,$(RUNS)) $(ARGS)

report: ## Rebuild the tables and plots in results/ from its records
	$(BIN)/cstar-report all --runs results/records --out results

bench: ## Time the fast methods beside their baselines; ARGS picks rows
	$(BIN)/python scripts/bench.py --out $(call quote,$(RUNS)/reports) $(ARGS)

check-gpu: ## Compile every experiment for H100s, with no card, and check the memory estimates
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(VENV)/gpu-compiler --no-deps \
		-c constraints.txt jax-cuda12-plugin jax-cuda12-pjrt nvidia-cuda-nvcc-cu12 \
		nvidia-cuda-runtime-cu12 nvidia-nvjitlink-cu12
	PYTHONPATH=$(call quote,$(abspath $(VENV))/gpu-compiler) $(BIN)/python scripts/check_gpu.py $(ARGS)

check-tables: ## Run scikit-learn's checks on the estimators, and try the defaults on 15 tables
	$(BIN)/python scripts/check_estimators.py
	$(BIN)/python scripts/table_suite.py check $(ARGS)

check-memory: ## Set the peak memory of large runs beside their estimates
	$(BIN)/python scripts/check_memory.py

fuzz: ## Feed damaged files to our parsers, which must read or clearly refuse each
	$(BIN)/python scripts/fuzz.py $(ARGS)

soak: ## Kill runs and sweeps 1,000 times, and compare their results with unbroken ones
	$(BIN)/python scripts/soak.py $(ARGS)

docs: ## Build the manual and the API reference into site/; a broken link fails it
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build $(ARGS)

test: ## Run the tests, but for the slowest
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not slow' $(ARGS)

test-slow: ## Run those: real processes, kills, launchers and W&B
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'slow and not slurm and not thorough' $(ARGS)

# Quick tests that lean on the dependencies.
LOWEST_TESTS := $(foreach name,deep_pictures download mesh_colours meshes optimisers reports \
	stored_formats sweeps table_columns tables view_formats wandb,$(wildcard tests/*/test_$(name).py))

test-lowest: ## Run some tests on the lowest versions that pyproject.toml allows; needs Python 3.11
	lowest=$$(mktemp -d) && trap 'rm -rf "$$lowest"' EXIT && \
	$(BIN)/uv venv --quiet --python $(BIN)/python "$$lowest" && \
	$(BIN)/uv pip install --quiet --python "$$lowest" --resolution lowest-direct -e . && \
	$(BIN)/uv pip install --quiet --python "$$lowest" pytest pytest-xdist && \
	"$$lowest/bin/pytest" -q -n 2 --dist worksteal --disable-warnings -m '(lowest or not slow) and not thorough' \
		$(or $(ARGS),$(LOWEST_TESTS))

test-library: ## Install the library beside JAX, Flax and jaxtyping alone, and import all of it
	bare=$$(mktemp -d) && trap 'rm -rf "$$bare"' EXIT && \
	$(BIN)/uv venv --quiet --python $(BIN)/python "$$bare" && \
	$(BIN)/uv pip install --quiet --python "$$bare" -c constraints.txt jax flax jaxtyping && \
	$(BIN)/uv pip install --quiet --python "$$bare" --no-deps . && \
	"$$bare/bin/python" -I -c \
		'from cstar_experiments import algebras, layers, nets, nnx; import cstar_experiments.equivariant.nnx'

lint: ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pins: ## Move constraints.txt to the newest versions
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --upgrade --no-header \
		--no-annotate --extra cuda --extra dev pyproject.toml -o constraints.txt
