name: Nightly suite

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read
  # To fetch the history from the run before.
  actions: read

# Each run hands the history on to the next, so they take turns.
concurrency: nightly

jobs:
  suite:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup override set 1.95

      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: build-1.95-${{ hashFiles('Cargo.lock') }}
          restore-keys: build-1.95-

      - run: make build

      # An artifact and not a cache, which is dropped after a week without use.
      - name: Fetch the history
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=history&per_page=100" --jq '
            [.artifacts[] | select(.expired | not) | select(.workflow_run
              | .head_branch == env.GITHUB_REF_NAME and .head_repository_id == .repository_id)]
            | max_by(.created_at) | .workflow_run.id // empty')
          if [ -n "$run" ]; then
            gh run download "$run" --repo "$GITHUB_REPOSITORY" --name history --dir history
          fi

      - id: suite
        run: target/release/probe suite --tag nightly

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('reports/summary.md') != '' }}
        run: cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the reports
        if: ${{ !cancelled() && steps.suite.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: reports
          path: reports
          overwrite: true

      # Only if the suite ran: a history that was not fetched whole must not become the latest.
      - name: Keep the history
        if: ${{ !cancelled() && steps.suite.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: history
          path: history
          retention-days: 90
          overwrite: true
