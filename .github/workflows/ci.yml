name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  lint-and-package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      - run: make setup
      - run: make lint
      - run: make package-check

  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        postgresql: [13, 14, 15, 16, 17, 18]
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: |
          "$CONDA/bin/conda" create -q -y -p "$RUNNER_TEMP/server" --override-channels -c conda-forge "postgresql=${{ matrix.postgresql }}"
      - run: make test PG_CONFIG="$RUNNER_TEMP/server/bin/pg_config"
