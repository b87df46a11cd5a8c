FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crates crates
COPY packaging packaging
COPY tests tests
RUN cargo build --release --locked

# `--build-context executable=FOLDER` replaces this stage with a folder that holds `operator`, and skips the compiling.
FROM scratch AS executable
COPY --from=build /src/target/release/operator /

FROM docker.io/library/debian:bookworm-slim
# Commands can use only the programs that are in the image.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/operator operator-gateway \
    && install -d -m 700 -o 10001 -g 10001 /var/lib/operator
COPY --from=executable /operator /usr/local/bin/
USER 10001:10001
ENV OPERATOR_HOME=/var/lib/operator
# The preset confined gives /tmp to commands. Unset the first of these if you mount a shared folder there.
ENV OPERATOR_PRIVATE_TMP=true TMPDIR=/var/tmp
VOLUME /var/lib/operator
ENTRYPOINT ["tini", "--", "operator"]
CMD ["gateway"]
