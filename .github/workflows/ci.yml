name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      - run: make setup
      - run: make lint

  # Here a test that would be skipped fails, unless .ci/allowed-skips has its reason.
  no-skips:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      - run: .ci/run

  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        postgresql: [13, 14, 15, 16, 17, 18]
    steps:
      - uses: actions/checkout@v4
        with:
          # The update tests build 0.1.0 from the history.
          fetch-depth: 0
      - run: rustup default 1.95
      - run: |
          "$CONDA/bin/conda" create -q -y -p "$RUNNER_TEMP/server" --override-channels -c conda-forge "postgresql=${{ matrix.postgresql }}"
      - run: make release-build PG_CONFIG="$RUNNER_TEMP/server/bin/pg_config"
      - run: make test PG_CONFIG="$RUNNER_TEMP/server/bin/pg_config"

  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # One test installs today's .deb over that of 0.1.0.
          fetch-depth: 0
      - run: rustup default 1.95
      - run: make package-check
      - uses: actions/upload-artifact@v4
        with:
          name: packages-x86_64
          path: dist/

  aarch64:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95 && rustup target add aarch64-unknown-linux-gnu
      - run: |
          "$CONDA/bin/conda" create -q -y -p "$RUNNER_TEMP/tools" --override-channels -c conda-forge micromamba
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - run: make test-aarch64
      - run: make package-greenplum ARCH=aarch64
      - uses: actions/upload-artifact@v4
        with:
          name: packages-aarch64
          path: dist/
