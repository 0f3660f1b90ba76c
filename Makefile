# Every target installs what it lacks, and all share one release build.
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
PROBE := $(CARGO_TARGET_DIR)/release/probe
BUILD := scripts/with-packages build

.PHONY: demo test test-all build lint bench static

demo: build
	"$(PROBE)" demo

build:
	$(BUILD) cargo build --release --locked

test:
	scripts/with-packages test cargo test --release --locked --no-fail-fast

# Also the tests that `make test` skips. They need a browser, NVRTC and, as root, a private Slurm.
test-all: test
	scripts/with-packages test-all scripts/with-slurm cargo test --release --locked --no-fail-fast -- --ignored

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
