# Every target installs what it lacks, and all share one release build.
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
PROBE := $(CARGO_TARGET_DIR)/release/probe
BUILD := scripts/with-packages build

.PHONY: demo test test-all build lint bench static wheel

demo: build
	"$(PROBE)" demo

build:
	$(BUILD) cargo build --release --locked

# The first line builds the Python module, which `cargo test` leaves out.
test:
	scripts/with-packages test cargo build --release --locked --workspace --lib --tests
	scripts/with-packages test cargo test --release --locked --workspace --no-fail-fast
	scripts/with-python pytest --quiet

# Also the tests that `make test` skips. They need a browser, NVRTC and, as root, a private Slurm.
test-all: test
	scripts/with-packages test-all scripts/with-slurm cargo test --release --locked --workspace --no-fail-fast -- --ignored

lint:
	cargo fmt --all --check
	scripts/with-packages lint cargo clippy --release --locked --workspace --all-targets -- -D warnings
	scripts/with-packages lint shellcheck .ci/run scripts/* src/runner/trap.bash examples/ci/probe-comment \
		tests/manual/project/*.sh tests/manual/project/bin/*
	scripts/with-packages lint scripts/with-python ruff check
	scripts/with-python ruff format --check
	scripts/with-python mypy
	scripts/with-python check_jsonschema --builtin-schema vendor.gitlab-ci --data-transform gitlab-ci examples/ci/gitlab-ci.yml
	scripts/with-python check_jsonschema --builtin-schema vendor.github-workflows examples/ci/github-*.yml .github/workflows/*.yml

# For example: make bench ONLY="scoreboard" or ONLY="speed --scale 10".
bench:
	$(BUILD) cargo bench --locked --bench benchmark -- $(ONLY)

# One file to copy to a cluster, with NetCDF and HDF5 inside.
static:
	scripts/build-static

# That file and the Python module, for `pip install dist/*.whl`.
wheel:
	python3 -m pip wheel --verbose --no-deps --wheel-dir dist .
