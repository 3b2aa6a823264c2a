# Runs snapserve on every platform, and builds the archives. For a tag, it publishes them as a release.
name: Release

on:
  push:
    tags: ["v*"]
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  platforms:
    strategy:
      fail-fast: false
      matrix:
        target: [windows-x86_64, windows-arm64, android, android-app, linux-arm64, adreno, hexagon, newcomer, deploy]
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Debian's keys, which the emulated systems are checked against
        run: |
          docker run --rm debian:trixie-slim cat /usr/share/keyrings/debian-archive-keyring.gpg |
            sudo tee /etc/apt/trusted.gpg.d/debian-archive.gpg >/dev/null
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build and test
        env:
          TARGET: ${{ matrix.target }}
        run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" tests/platforms/run "$TARGET"

  # This is the only job that builds with Microsoft's libraries, and that runs on Windows itself.
  native-windows:
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-11-arm, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    defaults:
      run:
        shell: powershell
    steps:
      - uses: actions/checkout@v5
      - name: Lint the PowerShell scripts
        run: |
          Install-Module PSScriptAnalyzer -Force -Scope CurrentUser
          Invoke-ScriptAnalyzer -Path deploy -Recurse -EnableExit
      - name: Build as the quick start does
        run: deploy\quickstart.ps1 --help
      - name: Try a real model
        run: target\release\snapserve.exe doctor

  # The archive for ARM Linux is built on an older system than the one that has the Hexagon SDK.
  hexagon-module:
    runs-on: ubuntu-24.04
    container: ghcr.io/snapdragon-toolchain/arm64-linux:v0.8
    steps:
      - uses: actions/checkout@v5
      - run: source deploy/setup.sh && deploy/build-module hexagon hexagon
      - uses: actions/upload-artifact@v4
        with:
          name: hexagon-module
          path: hexagon
          if-no-files-found: error

  archives:
    needs: hexagon-module
    strategy:
      matrix:
        platform: [x86_64-linux, aarch64-linux, x86_64-windows, aarch64-windows, aarch64-android]
        # A Linux archive needs a glibc as new as this system's.
        image: ["debian:12"]
        include:
          - platform: aarch64-android-ndk
            image: ghcr.io/snapdragon-toolchain/arm64-android:v0.8
    runs-on: ubuntu-24.04
    container: ${{ matrix.image }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: hexagon-module
          path: hexagon
      - name: Build
        env:
          HEXAGON_MODULE: hexagon
          PLATFORM: ${{ matrix.platform }}
        run: deploy/release dist "$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.platform }}
          path: dist/snapserve-*
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [platforms, native-windows, archives]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: archive-*
          path: dist
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          deploy/index-release dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md dist/*
