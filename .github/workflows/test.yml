name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.command }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      image: debian:bookworm
      # Something must reap the servers that the crash tests kill.
      options: --init
    strategy:
      fail-fast: false
      matrix:
        command:
          - .ci/run
          - scripts/test --all packaging pg16 pg17
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      # For the PostgreSQL versions that Debian lacks.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ${{ matrix.command }}
