# Builds the packages and the image, and keeps them as the run's artifacts. It publishes nothing.
name: Release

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
  packages:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The container's glibc decides how old a system the Linux packages run on.
          - { name: linux-x64, runner: ubuntu-24.04, container: "rust:1.95-bookworm", formats: wheel npm deb }
          - { name: linux-arm64, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm", formats: wheel npm deb }
          - { name: macos-x64, runner: macos-15-intel, formats: wheel npm }
          - { name: macos-arm64, runner: macos-15, formats: wheel npm }
          - { name: windows-x64, runner: windows-2025, formats: wheel npm }
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    env:
      # The compilers and the wheel's tag both take the oldest macOS from this.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
      # On Windows, the build then needs no assembler, and the binary needs no Visual C++ runtime.
      AWS_LC_SYS_PREBUILT_NASM: "1"
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
      DEBFULLNAME: ${{ vars.DEBFULLNAME }}
      DEBEMAIL: ${{ vars.DEBEMAIL }}
    steps:
      # The binary carries source files, which must have the same line endings on every system.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - if: runner.os == 'Linux'
        run: |
          apt-get update
          apt-get install -y --no-install-recommends build-essential debhelper python3-venv
          python3 -m venv /opt/python
          echo /opt/python/bin >>"$GITHUB_PATH"
      - if: runner.os != 'Linux'
        uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: runner.os != 'Linux'
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: python -m pip install -r packaging/requirements.txt
      - run: python packaging/build.py ${{ matrix.formats }}
      - name: Install the wheel and the npm package, and run each
        run: |
          packages=$PWD/target/packages
          cd "$(mktemp -d)"
          python -m pip install --no-index "$packages"/*.whl
          tower-webhook new shop --scheme stripe --language node
          cd shop
          npm install "$packages"/*.tgz
          npx --no -- tower-webhook serve --config gateway.toml --check
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.name }}
          path: target/packages/
          if-no-files-found: error

  # Docker on macOS and on Windows runs these Linux images.
  image:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: x64, runner: ubuntu-24.04 }
          - { name: arm64, runner: ubuntu-24.04-arm }
    name: image-${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag tower-webhook .
      - run: docker run --rm tower-webhook --version
      - run: docker save tower-webhook | gzip >tower-webhook-image-${{ matrix.name }}.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.name }}
          path: tower-webhook-image-*.tar.gz
          if-no-files-found: error
