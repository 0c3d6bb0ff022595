# A start for a runner's image that needs more programs. `gameday image` makes a plain one with no Docker.
#
#   docker build -t registry.example.com/gameday:0.1.0 .
#
# Add --platform linux/amd64 if your nodes' processors are not your machine's.
FROM rust:1.95-bookworm AS build
WORKDIR /gameday
COPY . .
RUN cargo build --release --locked --bin gameday

# glibc, libgcc and the public certificate authorities; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /gameday/target/release/gameday /usr/local/bin/gameday
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["/usr/local/bin/gameday"]
