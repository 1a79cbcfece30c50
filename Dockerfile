FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package trivium

FROM debian:trixie-slim
# The authorities by which the broker checks a JWKS address.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/trivium /usr/local/bin/
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/trivium/
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/trivium --shell /usr/sbin/nologin trivium \
    && install --directory --owner trivium --group trivium --mode 700 /var/lib/trivium

USER 10001:10001
ENV TRIVIUM_BIND=0.0.0.0 TRIVIUM_DATA_DIR=/var/lib/trivium
VOLUME /var/lib/trivium
# AMQP, MQTT, STOMP, HTTP, and STOMP and MQTT over WebSocket; then the same with TLS; then the nodes of a cluster.
EXPOSE 5672 1883 61613 15672 15674 15675
EXPOSE 5671 8883 61614 15671 15673 15676
EXPOSE 25672
HEALTHCHECK --interval=10s --timeout=5s --start-period=1m CMD ["trivium", "health"]
ENTRYPOINT ["trivium"]
CMD ["serve"]
