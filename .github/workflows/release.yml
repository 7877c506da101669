# Builds what a release consists of, and keeps it as artifacts of the run. It publishes nothing.
name: release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  executable:
    strategy:
      matrix:
        # Each on its own processor: a cross-built file has no code cache, and could not be run here.
        include:
          - { arch: x64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the images from source
        run: |
          for target in epitaph unpacked kubexit; do
            docker build --target "$target" --tag "localhost/epitaph:$target-$ARCH" .
          done
      - name: Run the executable in a locked-down container
        run: |
          for target in epitaph unpacked; do
            docker run --rm --read-only --cap-drop ALL --memory 64m --tmpfs /graveyard:mode=0777 \
              "localhost/epitaph:$target-$ARCH" --name job -- /epitaph status
          done
      - name: Collect the executable, its licences and the images
        run: |
          mkdir release
          container=$(docker create "localhost/epitaph:epitaph-$ARCH")
          docker cp "$container:/epitaph" "release/epitaph-linux-$ARCH"
          docker cp "$container:/licenses" - | gzip > "release/licenses-linux-$ARCH.tar.gz"
          for target in epitaph unpacked kubexit; do
            docker save "localhost/epitaph:$target-$ARCH" | gzip > "release/image-$target-linux-$ARCH.tar.gz"
          done
        shell: bash
      # The same builder still has the stages of the images, so these are the versions that went into them.
      - name: Collect the source of the embedded libraries and of busybox
        run: |
          docker build --target sources --output "type=tar,dest=release/sources-linux-$ARCH.tar" .
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: release/

  release:
    needs: executable
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/download-artifact@v4
        with:
          pattern: linux-*
          merge-multiple: true
          path: release
      - name: Pack the npm package
        run: npm pack --pack-destination release
      # The init is linked statically with glibc, whose licence asks for the means to link it again.
      - name: Pack our own source
        run: git archive --prefix epitaph/ --output release/epitaph-source.tar.gz HEAD
      - name: Write the checksums
        working-directory: release
        run: sha256sum -- * > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release/
