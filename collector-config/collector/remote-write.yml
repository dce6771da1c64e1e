# Merged last: metrics go to a remote-write store, such as Mimir or VictoriaMetrics,
# instead of Prometheus.
exporters:
  prometheus_remote_write:
    http:
      endpoint: ${env:REMOTE_WRITE_URL}
    # The same names and labels as Prometheus's OTLP receiver gives.
    translation_strategy: UnderscoreEscapingWithSuffixes
    disable_scope_info: true
    # This exporter cannot use the file_storage queue.
    wal:
      directory: /var/lib/otelcol/remote-write
      # The log is sent when this many entries wait, or this much time has passed.
      buffer_size: 100
      truncate_frequency: 5s

service:
  pipelines:
    metrics:
      exporters: [prometheus_remote_write]
