name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    container: debian:12 # tools/drivers unpacks Debian's packages
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Keep the other GPUs' drivers, which take ten minutes to build
        uses: actions/cache@v4
        with:
          path: ~/.cache/gcrt-tools
          key: drivers-${{ hashFiles('tools/drivers/install.py') }}
      - run: .ci/run
