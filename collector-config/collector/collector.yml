# OTLP in; metrics to Prometheus and traces to Jaeger, each through a queue on disk.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 512

  # Every series gets job="otel-pi" and no instance, so `host` and `machine` name its sender.
  # A new ledger then continues a host's series instead of doubling them.
  resource/series:
    attributes:
      # Kept on target_info, where it shows two sidecars that were given one host label.
      - { action: upsert, key: pi.ledger.id, from_attribute: service.instance.id }
      - { action: delete, key: service.instance.id }
      - { action: delete, key: service.namespace }
      - { action: upsert, key: service.name, value: otel-pi }

  # The sidecar repeats every past day, and dates a repeat on the last half hour. Here it is dated
  # on the last midnight, so Prometheus keeps one a day. The boards have to read all that it keeps.
  transform/repeats:
    metric_statements:
      - context: datapoint
        conditions:
          - IsMatch(metric.name, "^pi\\.(day|project)\\.") and metric.name != "pi.day.end_time"
        statements:
          - >-
            set(datapoint.time_unix_nano, datapoint.time_unix_nano / 86400000000000 * 86400000000000)
            where datapoint.time_unix_nano / 1800000000000 * 1800000000000 == datapoint.time_unix_nano

# Batching happens behind the queue. A batch processor would acknowledge data that is
# only in memory, and the sidecar never sends an acknowledged span again.
exporters:
  otlp_http/prometheus:
    endpoint: http://prometheus:9090/api/v1/otlp
    retry_on_failure:
      max_elapsed_time: 0s # never give up
    # Pushes stay apart: Prometheus refuses a whole request for one host's wrong clock.
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      num_consumers: 1 # keeps samples in order

  otlp_http/jaeger:
    endpoint: http://jaeger:4318
    retry_on_failure:
      max_elapsed_time: 0s
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      num_consumers: 2
      batch:
        sizer: bytes
        flush_timeout: 200ms
        min_size: 524288
        max_size: 4194304

extensions:
  file_storage:
    directory: /var/lib/otelcol/queue
    create_directory: true
    fsync: true
    compaction:
      directory: /var/lib/otelcol/queue
      on_rebound: true
      cleanup_on_start: true
  health_check:
    endpoint: 127.0.0.1:13133

service:
  extensions: [file_storage, health_check]
  pipelines:
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, resource/series, transform/repeats]
      exporters: [otlp_http/prometheus]
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/jaeger]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 0.0.0.0
                port: 8888
