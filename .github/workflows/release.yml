name: Wheels and binaries

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15-intel, target: x86_64-apple-darwin, guest: x86_64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin, guest: aarch64-unknown-linux-musl }
    env:
      TARGET: ${{ matrix.target }}
      GUEST: ${{ matrix.guest }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      # On Linux it is static. On macOS, which allows no static program, it needs only the system's
      # libraries, and holds the Linux helpers that Docker's machine runs.
      - name: Build the binary
        run: |
          rustup target add "$TARGET" ${GUEST:+"$GUEST"}
          if [[ $RUNNER_OS == Linux ]]; then
            # The TLS library has C code.
            sudo apt-get update && sudo apt-get install --yes musl-tools
            export "CC_${TARGET//-/_}=musl-gcc"
          fi
          cargo build --locked --release --package provebox-cli --target "$TARGET"
          mkdir dist
          tar -czf "dist/provebox-$TARGET.tar.gz" -C "target/$TARGET/release" provebox
      - name: Build the wheel, with that binary in it
        run: |
          pip install "maturin[zig]>=1.13,<2"
          export PROVEBOX_WHEEL_BINARY="$PWD/target/$TARGET/release/provebox"
          options=(--locked --release --manifest-path crates/python/Cargo.toml --out dist)
          # Zig links against an old glibc, so that the wheel installs on old systems.
          [[ $RUNNER_OS == macOS ]] || options+=(--zig --compatibility manylinux_2_28)
          maturin build "${options[@]}"
      - name: Run a command through both
        run: |
          pip install dist/*.whl
          provebox run -- true
          python -c 'import provebox; provebox.Sandbox().run(["true"]).check()'
      - name: Build the sdist
        if: matrix.target == 'x86_64-unknown-linux-musl'
        run: maturin sdist --manifest-path crates/python/Cargo.toml --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error
