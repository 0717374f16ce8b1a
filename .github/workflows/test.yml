# The suite and `doctor` on the real systems. Only these runs can show that Windows and macOS confine.
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, expect: "landlock,pwsh" }
          - { os: ubuntu-24.04-arm, expect: "landlock" }
          - { os: windows-2022, expect: "appcontainer,pwsh,powershell" }
          - { os: windows-2025, expect: "appcontainer,pwsh,powershell" }
          - { os: windows-11-arm, expect: "appcontainer,powershell" }
          - { os: macos-15, expect: "" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      STOCKADE_TEST_EXPECT: ${{ matrix.expect }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - run: cargo build --locked
        id: build

      - name: Allow user namespaces, so that both Linux isolations are tested
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: doctor, before the elevated step
        if: runner.os == 'Windows'
        run: target/debug/stockade doctor --json | tee doctor-unprepared.json
      - name: The elevated step
        if: ${{ !cancelled() && steps.build.outcome == 'success' && runner.os == 'Windows' }}
        run: target/debug/stockade prepare

      - name: doctor
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: target/debug/stockade doctor --json | tee doctor.json
      - name: The suite
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: cargo test --workspace --locked --no-fail-fast

      - name: Undo the elevated step
        if: ${{ !cancelled() && steps.build.outcome == 'success' && runner.os == 'Windows' }}
        run: target/debug/stockade prepare --undo
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: doctor-${{ matrix.os }}
          path: doctor*.json

  # Licences, bans and sources, and the advisories, which need the network.
  deny:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - run: cargo install --locked cargo-deny@0.22.3
      - run: cargo deny --locked check

  # TypeAgent's incident cases through stockade-typeagent, in a real AppContainer, on PowerShell 5.1 and 7.
  broker:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2022, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    env:
      STOCKADE_TEST_EXPECT: appcontainer,pwsh,powershell
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - run: cargo build --locked
      - name: The elevated step
        run: target/debug/stockade prepare
      - run: cargo test --locked --test script -- --nocapture
