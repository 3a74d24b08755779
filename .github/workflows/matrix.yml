name: matrix

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  row:
    name: ${{ matrix.rows }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - rows: gcc minimal
          - rows: clang
            packages: clang libomp-dev
          - rows: cuda simulated
            image: nvidia/cuda:13.0.0-devel-ubuntu24.04
          - rows: packager fabric
          - rows: ucx
            packages: libucx-dev
          - rows: distcheck sabotage
          - rows: deb rpm
            packages: build-essential debhelper rpm
    # Debian 12, because test/common/expected-failures knows its UCX.
    container: ${{ matrix.image || 'debian:12' }}
    env:
      ROWS: ${{ matrix.rows }}
      PACKAGES: ${{ matrix.packages }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install packages
        run: |
          contrib/quickstart deps
          echo "$PACKAGES" | xargs -r apt-get -qq install --no-install-recommends
      - name: Run the rows
        run: echo "$ROWS" | xargs contrib/matrix
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.rows }}
          path: |
            build/matrix/*.log
            build/matrix/*.md
            build/matrix/*.xml
