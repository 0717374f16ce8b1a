# Builds, packs and tries the packages of all six platforms. A tag attaches them to a draft release.
# Nothing goes to a registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/test.yml

  # Each on its own kind of machine: only a native build is static on Linux, and the manuals differ by system.
  build:
    strategy: &platforms
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, os: ubuntu-24.04, host: x86_64-unknown-linux-gnu }
          - { platform: linux-arm64, os: ubuntu-24.04-arm, host: aarch64-unknown-linux-gnu }
          - { platform: darwin-x64, os: macos-15-intel, host: x86_64-apple-darwin }
          - { platform: darwin-arm64, os: macos-15, host: aarch64-apple-darwin }
          - { platform: win32-x64, os: windows-2022, host: x86_64-pc-windows-msvc }
          - { platform: win32-arm64, os: windows-11-arm, host: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
      # So that Windows needs no Visual C++ runtime.
      RUSTFLAGS: ${{ startsWith(matrix.platform, 'win32') && '-C target-feature=+crt-static' || '' }}
      RUSTUP_TOOLCHAIN: 1.95-${{ matrix.host }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo build --locked --release
      - run: cargo run --locked --example manuals -- target/release/share
      - uses: actions/upload-artifact@v4
        with:
          name: build-${{ matrix.platform }}
          if-no-files-found: error
          path: |
            target/release/stockade
            target/release/*.exe
            target/release/share

  pack:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          pattern: build-*
          path: target
      - run: pip install --requirement release/requirements.txt
      - run: npm ci --prefix clients/typescript --ignore-scripts
      - name: Pack and check
        run: |
          builds=()
          for folder in target/build-*; do builds+=("${folder#target/build-}=$folder"); done
          python -m release pack "${builds[@]}" --out target/dist
          python -m release check --complete target/dist
          cd target/dist
          sha256sum -- stockade-* > SHA256SUMS
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: test -f "target/dist/stockade-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  try:
    needs: pack
    strategy: *platforms
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: target/dist
      - run: python -m pip install --constraint clients/python/requirements-dev.txt pytest
      - name: The elevated step
        if: runner.os == 'Windows'
        run: |
          python -m pip install --no-index --find-links target/dist stockade
          stockade prepare
          python -m pip uninstall --yes stockade
      - run: python -m pytest release/trials/test_packages.py

  draft:
    needs: [test, try]
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
