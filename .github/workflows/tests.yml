name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Lint, tests, docs, the wheel, and the platforms that Linux can emulate.
  linux:
    runs-on: ubuntu-latest
    # The scripts name Debian's packages.
    container: python:3.11-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  hardware:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      PYTHON: python
      # These machines have no GPU to test.
      FUSERAY_TEST_DEVICES: cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - if: runner.os == 'Windows'
        run: choco install make --no-progress
      - run: make test TESTS=tests/platforms
      - run: make test
      - run: make demo
