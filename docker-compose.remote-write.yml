# Goes after docker-compose.team.yml: the gateway writes metrics to a remote-write store.
services:
  collector:
    command:
      - --config=/etc/otel-pi/collector/collector.yml
      - --config=/etc/otel-pi/collector/gateway.yml
      - --config=/etc/otel-pi/collector/remote-write.yml
    environment:
      REMOTE_WRITE_URL: ${STACK_REMOTE_WRITE_URL:?name the store's remote-write URL}
