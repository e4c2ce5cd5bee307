name: Escape tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  escape-tests:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Ubuntu with user namespaces restricted
            os: ubuntu-24.04
            restrict: 1
            expect: landlock,docker
          - name: Ubuntu with user namespaces allowed
            os: ubuntu-24.04
            restrict: 0
            expect: unshare,bwrap,landlock,docker
          - name: macOS
            os: macos-15
            expect: seatbelt
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Prepare Ubuntu
        if: runner.os == 'Linux'
        env:
          RESTRICT: ${{ matrix.restrict }}
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends bubblewrap python3-venv zsh
          sudo sysctl "kernel.apparmor_restrict_unprivileged_userns=$RESTRICT"
      - name: Run the escape tests
        env:
          EXPECT: ${{ matrix.expect }}
        run: cargo xtask escape-tests --expect "$EXPECT"
      - name: Run real tools in the sandbox
        # What ordinary work needs is worth knowing even where a probe has failed.
        if: ${{ !cancelled() }}
        env:
          PROVEBOX_EXPECT: ${{ matrix.expect }}
          PROVEBOX_EXPECT_TOOLS: "1"
        run: cargo test --locked -p provebox-tests --test tools
