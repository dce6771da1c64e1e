# For VictoriaMetrics or vmagent, next to `otel-pi serve`:
#   victoria-metrics -promscrape.config=victoriametrics.yml -retentionPeriod=3y \
#     -dedup.minScrapeInterval=1ms -promscrape.noStaleMarkers
# Without the last flag, a host that stops answering has its past days marked as gone.
# Its default retention is one month. Alerts need vmalert, with -rule='../rules/*.yml'.
scrape_configs:
  - job_name: otel-pi
    scrape_interval: 15s
    # With these times and `-dedup`, a repeat of a past day takes no room.
    honor_timestamps: true
    static_configs:
      - targets: ["127.0.0.1:9464"]
    # `host` already names the sender, and a new address must not count its past again.
    metric_relabel_configs:
      - action: labeldrop
        regex: instance
