name: Release

on:
  push:
    tags: ["v*"]
  # Builds and tests, but publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    # Its glibc 2.28 is that of RHEL 8, which many clusters run.
    container: quay.io/pypa/manylinux_2_28_${{ matrix.arch }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Rust, and choose Python
        run: |
          curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs |
            sh -s -- -y --profile minimal --default-toolchain 1.95
          printf '%s\n' "$HOME/.cargo/bin" /opt/python/cp311-cp311/bin >> "$GITHUB_PATH"

      - run: make wheel

      - name: Pack the static binary
        run: tar czf "dist/probe-$(uname -m)-linux.tar.gz" LICENSE -C target/static/release probe

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  # On a machine with no NetCDF, under the oldest Python and a recent one.
  test:
    needs: build
    strategy:
      matrix:
        python: ["3.11", "3.x"]
        machine:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.machine.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: ${{ matrix.machine.arch }}
          path: dist
      - run: pip install dist/*.whl --requirement python/requirements-dev.txt
      - name: See that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$(probe --version)" = "probe ${GITHUB_REF_NAME#v}"
      - run: probe demo
      - run: pytest

  # PyPI has to list this workflow and the environment as the project's trusted publisher.
  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
          rm dist/*.tar.gz
      - uses: pypa/gh-action-pypi-publish@release/v1
