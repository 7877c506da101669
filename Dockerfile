# docs/getting-started.md has the build commands. They need BuildKit, which skips the stages that a target does not use.

# "source" builds the executable here. "prebuilt" takes the one that `npm run build` left in dist/.
ARG FROM=source
ARG BUILD_IMAGE=node:20-bookworm
# A stage below, or any image.
ARG BUSYBOX_IMAGE=debian-busybox

# Debian's mirrors hold the source of current versions only, so the libraries that we embed are brought up to date.
FROM ${BUILD_IMAGE} AS debian
RUN if command -v apt-get; then \
      apt-get update && apt-get install --yes --no-install-recommends libc6 libc6-dev libgcc-s1 libstdc++6; \
    fi

FROM debian AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
COPY tools/toolchain/package.json tools/toolchain/
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY LICENSE NOTICES.md pkg.config.json tsconfig.json ./
COPY bin bin
COPY init init
COPY lib lib
COPY tools tools
RUN npm run build -- --arch "$(node -p process.arch)" && mv dist/epitaph-linux-* dist/epitaph

FROM scratch AS source
COPY --from=build /src/dist/epitaph /epitaph
COPY --from=build /src/dist/licenses /licenses

FROM scratch AS prebuilt
ARG EXECUTABLE=dist/epitaph
COPY --chmod=0755 ${EXECUTABLE} /epitaph
COPY dist/licenses /licenses

FROM ${FROM} AS executable

# With no mkdir to run, WORKDIR makes the directory, and copying it sets its mode.
FROM scratch AS skeleton
WORKDIR /skeleton/graveyard

FROM debian AS busybox-root
RUN apt-get install --yes --no-install-recommends busybox-static
COPY tools/build/busybox-root.sh /
RUN /busybox-root.sh /busybox-root

FROM scratch AS debian-busybox
COPY --from=busybox-root /busybox-root /

FROM build AS fetch-sources
COPY --from=busybox-root /busybox-root/licenses/busybox-origin.txt .
RUN tools/build/fetch-sources.sh /sources dist/licenses/libraries-*.txt busybox-origin.txt

# Not an image to run: the source that the licences of glibc, GCC's libraries and busybox require. Use it with --output.
FROM scratch AS sources
COPY --from=fetch-sources /sources /

# For manifests written for kubexit, whose init container runs `cp /bin/kubexit ...`.
FROM ${BUSYBOX_IMAGE} AS kubexit
COPY --from=skeleton --chmod=0777 /skeleton /
COPY --from=executable /licenses /licenses
COPY --from=executable /epitaph /bin/kubexit
ENTRYPOINT ["/bin/kubexit"]

FROM executable AS unpack
RUN ["/epitaph", "install", "--unpacked", "/unpacked/"]

# For hosts that refuse the single file.
FROM scratch AS unpacked
COPY --from=skeleton --chmod=0777 /skeleton /
COPY --from=executable /licenses /licenses
COPY --from=unpack /unpacked /
USER 65534:65534
ENTRYPOINT ["/epitaph"]

FROM executable AS epitaph
COPY --from=skeleton --chmod=0777 /skeleton /
USER 65534:65534
ENTRYPOINT ["/epitaph"]
