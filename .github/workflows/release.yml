name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu, binary: almanac }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu, binary: almanac }
          - { os: macos-latest, target: aarch64-apple-darwin, binary: almanac }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, binary: almanac.exe }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      BINARY: ${{ matrix.binary }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - run: cargo build --release --locked --target "$TARGET"
      - name: Try the binary on this repository
        run: |
          almanac="target/$TARGET/release/$BINARY"
          "$almanac" bootstrap --offline
          "$almanac" health --check
      - run: tar -czf "almanac-$TARGET.tar.gz" -C "target/$TARGET/release" "$BINARY"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: almanac-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum almanac-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes almanac-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
