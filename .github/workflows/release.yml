# Publishes a release when a tag such as v0.1.0 is pushed. CONTRIBUTING.md says what to set up first.
name: Release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      GPUFLEET_MAINTAINER: ${{ vars.GPUFLEET_MAINTAINER }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/release
      - name: The wheel has the tag's version, and does the main job
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          PATH=$RUNNER_TEMP/venv/bin:$PATH
          pip install --no-index dist/*.whl
          test "$(gpufleet --version)" = "gpufleet ${GITHUB_REF_NAME#v}"
          test "$(gpufleet targets --inventory examples/fleet.json --selector pool=train --format torch)" = '8.0;9.0+PTX'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          if-no-files-found: error
          path: |
            dist/*.deb
            dist/*.rpm
            dist/*.tar.gz
            dist/*.whl

  github:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.deb *.rpm *.tar.gz *.whl >SHA256SUMS
          flags=(--verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" ./*

  pypi:
    needs: build
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: mkdir dist && mv -- *.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
