# Every target installs what it lacks, and all share one release build.
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
PROBE := $(CARGO_TARGET_DIR)/release/probe
BUILD := scripts/with-packages build

.PHONY: demo test build lint bench static

demo: build
	"$(PROBE)" demo

build:
	$(BUILD) cargo build --release --locked

test:
	scripts/with-packages test cargo test --release --locked --no-fail-fast

lint:
	cargo fmt --check
	scripts/with-packages lint cargo clippy --release --locked --all-targets -- -D warnings
	scripts/with-packages lint shellcheck .ci/run scripts/* src/runner/trap.bash

# For example: make bench ONLY="scoreboard" or ONLY="speed --scale 10".
bench:
	$(BUILD) cargo bench --locked --bench benchmark -- $(ONLY)

# One file to copy to a cluster, with NetCDF and HDF5 inside.
static:
	scripts/build-static
