# Merged over collector.yml by a second --config: every push needs TLS and a token.
receivers:
  otlp:
    protocols:
      grpc: &guarded
        tls:
          cert_file: /etc/gateway/tls.crt
          key_file: /etc/gateway/tls.key
          reload_interval: 1h
        auth:
          authenticator: bearertokenauth
      http: *guarded

processors:
  memory_limiter:
    limit_mib: 2048

exporters:
  # One sender cannot keep up with many hosts. Prometheus accepts the reordering.
  otlp_http/prometheus:
    sending_queue:
      num_consumers: 8

extensions:
  bearertokenauth:
    filename: /etc/gateway/tokens

service:
  extensions: [file_storage, health_check, bearertokenauth]
