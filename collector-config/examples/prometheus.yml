# For a Prometheus that you already run, next to `otel-pi serve`. Merge this into its
# configuration, and copy ../rules/*.yml to a folder in its rule_files.
scrape_configs:
  - job_name: otel-pi
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"]
    # `host` already names the sender, and a new address must not count its past again.
    metric_relabel_configs:
      - action: labeldrop
        regex: instance
