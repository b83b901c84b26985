# The targets are `server` and `agent`, and the context is the repository's root.

# Any image with glibc: 2.28 for the release's binaries, and RUST_IMAGE's own for those from source.
ARG BASE_IMAGE=debian:bookworm-slim
# One that has Debian's certificate bundle, or apt to install it.
ARG CERTIFICATES_IMAGE=${BASE_IMAGE}
ARG RUST_IMAGE=rust:1.95-slim-bookworm
# `source` compiles the checkout; `release` takes what scripts/release left in dist/.
ARG BINARIES=source

FROM ${RUST_IMAGE} AS compiler
WORKDIR /src
COPY . .
# As in scripts/release, for smaller programs.
ENV CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1
RUN cargo build --locked --release -p gpufleet -p gpufleet-agent -p gpufleet-server

FROM scratch AS source
COPY --from=compiler /src/target/release/gpufleet /src/target/release/gpufleet-agent /src/target/release/gpufleet-server /

FROM scratch AS release
ARG TARGETARCH
COPY dist/bin/${TARGETARCH}/ /

# The default is repeated for older buildah, which would skip the stage as unused.
FROM ${BINARIES:-source} AS binaries

# Only the bundle is kept, and not the packages that make it.
FROM ${CERTIFICATES_IMAGE} AS certificates
RUN [ -s /etc/ssl/certs/ca-certificates.crt ] || \
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates; }
RUN mkdir -p /state/gpufleet-agent

FROM ${BASE_IMAGE} AS runtime
LABEL org.opencontainers.image.licenses=Apache-2.0
COPY --from=certificates /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY LICENSE /usr/share/doc/gpufleet/
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532

FROM runtime AS agent
LABEL org.opencontainers.image.title=gpufleet-agent
COPY --from=binaries /gpufleet-agent /usr/local/bin/
# A new volume takes this folder's owner.
COPY --from=certificates --chown=65532:65532 /state/ /var/lib/
# NVIDIA's runtime answers the last two with the host's driver and every GPU, and reserves none.
ENV GPUFLEET_IN_CONTAINER=true \
    GPUFLEET_STATE_DIR=/var/lib/gpufleet-agent \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["/usr/local/bin/gpufleet-agent"]
CMD ["run"]

FROM runtime AS server
LABEL org.opencontainers.image.title=gpufleet-server
# The command is there to make tokens with.
COPY --from=binaries /gpufleet-server /gpufleet /usr/local/bin/
ENV GPUFLEET_LISTEN=0.0.0.0:8750
EXPOSE 8750
ENTRYPOINT ["/usr/local/bin/gpufleet-server"]
