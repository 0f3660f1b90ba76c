# For .github/workflows/. Copy probe-comment to ci/.
name: probe

on: pull_request

permissions:
  contents: read
  pull-requests: write

# Or the comment of an older commit could be the last one written.
concurrency:
  group: probe-${{ github.ref }}
  cancel-in-progress: true

jobs:
  suite:
    # Code from a fork must not run on your machines, and its token could write no comment.
    if: github.event.pull_request.head.repo.full_name == github.repository
    strategy:
      fail-fast: false
      matrix:
        platform: [alps, lumi]
    # A runner on each machine, with probe on its PATH and the platform's name as its label.
    runs-on: [self-hosted, "${{ matrix.platform }}"]
    env:
      PROBE_PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - run: make

      - run: probe suite --tag quick --no-history

      - name: Comment on the pull request
        if: ${{ !cancelled() }}
        env:
          PROBE_COMMENT_TOKEN: ${{ github.token }}
        run: ci/probe-comment

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: reports-${{ matrix.platform }}
          path: reports
