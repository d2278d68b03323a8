# The operator and the gateway, with a copy of the agent for injection into other images.
#
#   docker build -f operator/Dockerfile .
#   docker build -f operator/Dockerfile --build-arg ORIGIN=prebuilt FOLDER_WITH_BOTH_PROGRAMS
ARG ORIGIN=source

# The program is linked statically, so that it runs in any image. Naming the target keeps that flag away from
# build scripts and macros, which cannot be built with it.
FROM rust:1.95-bookworm AS compile
ARG TARGETARCH
ARG PROFILE=dist
WORKDIR /src
COPY . .
RUN --mount=type=cache,id=agentws-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=agentws-target-$TARGETARCH,target=/src/target,sharing=locked \
    host=$(rustc --print host-tuple) \
 && RUSTFLAGS='-C target-feature=+crt-static' \
    cargo build --locked --profile "$PROFILE" --target "$host" --workspace --bin agentws --bin sandbox-agent \
 && mkdir /out \
 && cp "target/$host/$PROFILE/agentws" "target/$host/$PROFILE/sandbox-agent" /out/

FROM scratch AS source
COPY --from=compile /out/ /

FROM scratch AS prebuilt
COPY agentws sandbox-agent /

FROM $ORIGIN AS programs

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/*
LABEL org.opencontainers.image.title="agentws" org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/agentws"]
COPY --from=programs /sandbox-agent /usr/local/bin/
COPY --from=programs /agentws /usr/local/bin/
