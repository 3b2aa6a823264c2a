# From the checkout's root: docker build -f deploy/docker/Dockerfile -t snapserve .
FROM rust:1.93-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/src/target --mount=type=cache,target=/usr/local/cargo/registry \
    deploy/build-dynamic /opt/snapserve rpc opencl

FROM debian:trixie-slim
# Debian keeps only a package's latest version, so a pinned one would soon be gone.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libatomic1 libglib2.0-0t64 ocl-icd-libopencl1 \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --create-home --no-log-init snapserve
COPY --from=build /opt/snapserve /opt/snapserve
COPY deploy/docker/entrypoint /opt/snapserve/entrypoint
ENV PATH=/opt/snapserve:$PATH SNAPSERVE_HOST=0.0.0.0:18181 SNAPSERVE_DATA_DIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 18181
# The second try is for --https. The certificate is not for this address, and nothing is sent.
HEALTHCHECK CMD ["sh", "-c", "at=127.0.0.1:${SNAPSERVE_HOST##*:}/health; curl -fs --noproxy '*' http://$at || curl -fsk --noproxy '*' https://$at"]
ENTRYPOINT ["/opt/snapserve/entrypoint"]
CMD ["serve"]
