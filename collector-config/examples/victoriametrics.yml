# For VictoriaMetrics or vmagent, next to `otel-pi serve`:
#   victoria-metrics -promscrape.config=victoriametrics.yml -retentionPeriod=3y
# Its default retention is one month. Alerts need vmalert, with -rule='../rules/*.yml'.
scrape_configs:
  - job_name: otel-pi
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"]
    # `host` already names the source, and loaded history has no instance.
    metric_relabel_configs:
      - action: labeldrop
        regex: instance
