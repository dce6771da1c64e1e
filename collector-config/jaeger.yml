receivers:
  otlp:
    protocols:
      http:
        endpoint: 0.0.0.0:4318

exporters:
  jaeger_storage_exporter:
    trace_storage: disk

extensions:
  jaeger_storage:
    backends:
      disk:
        badger:
          ephemeral: false
          directories:
            keys: /var/lib/jaeger/keys
            values: /var/lib/jaeger/values
          ttl:
            spans: 9600h # 400 days, counted from a span's arrival
  jaeger_query:
    enable_tracing: false # or Jaeger traces its own queries
    storage:
      traces: disk
    http:
      endpoint: 0.0.0.0:16686
    grpc:
      endpoint: 127.0.0.1:16685
  healthcheckv2:
    use_v2: true
    http:
      endpoint: 127.0.0.1:13133

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    # No batching here, so that the Collector keeps a span until it is stored.
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 0.0.0.0
                port: 8888
