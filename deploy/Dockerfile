# From the top of the checkout: docker build --file deploy/Dockerfile --tag localhost/stockade:0.1.0 .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/stockade --bin stockade --root /built

FROM docker.io/library/debian:bookworm-slim
# Commands can use what is installed here. Add your project's toolchains.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git procps python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent stockade \
    && install --directory --owner 10001 --group 10001 /data /data/workspace
COPY --from=build /built/bin/stockade /usr/local/bin/stockade
ENV LANG=C.UTF-8 XDG_STATE_HOME=/data/state
USER 10001:10001
WORKDIR /data
EXPOSE 8000
# tini reaps the orphans of probes and of `kubectl exec`.
ENTRYPOINT ["tini", "--", "stockade"]
CMD ["mcp", "--http", "--host=0.0.0.0", "--workspace=/data/workspace"]
