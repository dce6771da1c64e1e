# `otel-pi serve` runs on the host, where it sees everything, and pushes to the stack.
services:
  # Unlike a profile, this also stops a sidecar left from an earlier start.
  sidecar:
    scale: 0
    volumes: !reset []
  history-write:
    scale: 0
    volumes: !reset []
  history-spans:
    scale: 0
    volumes: !reset []

  # `make up` writes the host's own history to this folder.
  history-load:
    volumes:
      - ./collector-config/history:/history
    depends_on: !override
      volume-owner:
        condition: service_completed_successfully

  collector:
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
