# Every target first installs the pinned tools of environment.yml, once, into a cache folder.
SHELL := /bin/bash
.SHELLFLAGS := -euo pipefail -c
TOOLS := $(shell bash scripts/tools.sh)
ifeq ($(TOOLS),)
$(error The tools could not be installed)
endif
export PATH := $(TOOLS)/bin:$(PATH)
# The components that the tests and the demo load.
export COMPONENTS := $(CURDIR)/target/components
# The tests mostly wait for the cluster, so more than one to a core is faster.
export RUST_TEST_THREADS ?= 4

OPERATOR := target/debug/shturval-operator
# Always the whole workspace, so that all targets share one build of the dependencies.
CARGO_FLAGS := --locked --workspace
BUILTINS := default-merge:default-merge default-health:default-health default-hooks:default-hooks cel:cel-checks lua:lua-checks probe:probe notify:notify \
	gate:gate patch:patch job:job
# Tools that only some targets need, and install.
WITH_HELM3 := HELM3=$$(bash scripts/tools.sh tests/helm3.yml)/bin/helm
WITH_SIGNERS := SIGNING_TOOLS=$$(bash scripts/tools.sh tests/signing.yml)/bin COSIGN2=$$(bash scripts/tools.sh tests/cosign2.yml)/bin/cosign
WITH_PROMETHEUS := PROMETHEUS=$$(bash scripts/tools.sh tests/prometheus.yml)/bin/prometheus ALERTMANAGER=$$(bash scripts/alertmanager.sh)
WITH_NODE := PATH=$$(bash scripts/tools.sh tests/node.yml)/bin:$$PATH
WASM_RUSTFLAGS := --remap-path-prefix=$(or $(CARGO_HOME),$(HOME)/.cargo)=/cargo

.PHONY: build release components demo test conformance lint fresh crds plugins bench chaos public-charts like-helm

build:
	cargo build $(CARGO_FLAGS) --all-targets

release:
	cargo build --locked --release --package shturval-operator

components: build
	RUSTFLAGS='$(WASM_RUSTFLAGS)' $(OPERATOR) plugin build plugins --out $(COMPONENTS) >/dev/null

$(COMPONENTS)/python-replicas.wasm: $(wildcard plugins/examples/python-replicas/*.* wit/*)
	bash plugins/examples/python-replicas/build.sh $(COMPONENTS)

# Without the tests, which a newcomer should not have to wait for.
demo:
	cargo build $(CARGO_FLAGS) --bin shturval-operator --bin demo
	target/debug/demo

# FILTER picks tests by a part of their names.
test: components $(COMPONENTS)/python-replicas.wasm
	$(WITH_HELM3) $(WITH_SIGNERS) $(WITH_PROMETHEUS) $(WITH_NODE) cargo test $(CARGO_FLAGS) --no-fail-fast --lib --test simulation --test cli --test cluster -- $(FILTER)
	cargo test --locked --manifest-path plugins/Cargo.toml -p shturval-plugin-sdk -- $(FILTER)

# CORPUS is the folder of the public test data.
conformance: build
	CORPUS=$(abspath $(CORPUS)) cargo test $(CARGO_FLAGS) --no-fail-fast --test conformance -- $(FILTER)

lint:
	cargo fmt --all --check
	cargo fmt --all --check --manifest-path plugins/Cargo.toml
	rustfmt --check --edition 2024 host/templates/*.rs
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	cargo clippy $(CARGO_FLAGS) --manifest-path plugins/Cargo.toml --target wasm32-unknown-unknown -- -D warnings
	cargo clippy --locked --manifest-path plugins/Cargo.toml -p shturval-plugin-sdk --all-targets -- -D warnings
	bash scripts/lint.sh

# Fails unless the committed CRDs and components are what their source gives.
fresh: components
	$(OPERATOR) crds --out target/crds && diff -r target/crds crds
	for pair in $(BUILTINS); do cmp $(COMPONENTS)/$${pair#*:}.wasm plugins/builtin/components/$${pair%:*}.wasm; done

crds: build
	$(OPERATOR) crds --out crds

plugins: components
	for pair in $(BUILTINS); do cp $(COMPONENTS)/$${pair#*:}.wasm plugins/builtin/components/$${pair%:*}.wasm; done

# ROWS picks measurements by name. Some rows need the folders CORPUS and CHARTS.
bench: release $(COMPONENTS)/python-replicas.wasm
	cargo build --locked --release --package shturval-tests --bin bench
	HELMFILE=$$(bash scripts/tools.sh tests/helmfile.yml)/bin/helmfile target/release/bench $(ROWS)

# CHARTS is a folder with two archives of each chart. FILTER picks charts by name.
public-charts: build
	$(WITH_HELM3) target/debug/public-charts $(CHARTS) $(FILTER)

like-helm: build
	$(WITH_HELM3) target/debug/like-helm $(CHARTS) $(FILTER)

SEED ?= 1
FAULTS ?= 200
# BINARY names an operator to try in place of the debug build.
chaos: components
	SHTURVAL_BINARY=$(abspath $(BINARY)) target/debug/chaos $(SEED) $(FAULTS)

include deploy.mk
