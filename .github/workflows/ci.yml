name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: rust:1.95-bookworm
      # The sandbox's tests make namespaces and mounts, and expect orphaned processes to be reaped.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Prepare the container
        run: |
          rustup component add clippy rustfmt
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          # Ubuntu's kernel withholds user namespaces from the ordinary user who runs the tests too.
          echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: .ci/run

  # This checks most dependencies a second time, with fewer features, so it has a machine of its own.
  without-platforms:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup component add clippy
      - run: cargo clippy --locked --package operator --no-default-features -- -D warnings
