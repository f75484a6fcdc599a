name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    steps:
      # The tests compare text with the bytes of stored files.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: cargo test
