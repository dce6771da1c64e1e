# promtool test rules sidecar.yml. A check without exp_alerts says that the alert is quiet.
rule_files: [../sidecar.yml]

tests:
  - name: a host that stops fires, and one that is upgraded does not
    input_series:
      - series: 'pi_sidecar_build_info{host="a", version="1"}'
        values: 1x5
      - series: 'pi_sidecar_build_info{host="b", version="1"}'
        values: 1x5
      - series: 'pi_sidecar_build_info{host="b", machine="m", version="2"}'
        values: _x6 1x30
    alert_rule_test:
      - { eval_time: 14m, alertname: PiSidecarDown }
      - eval_time: 20m
        alertname: PiSidecarDown
        exp_alerts:
          - exp_labels: { host: a, severity: warning }
            exp_annotations:
              summary: a has sent nothing for 15m 0s

  - name: a machine that stops fires, though another of its name goes on
    input_series:
      - series: 'pi_sidecar_build_info{host="a", machine="stops"}'
        values: 1x5
      - series: 'pi_sidecar_build_info{host="a", machine="runs"}'
        values: 1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: PiSidecarDown
        exp_alerts:
          - exp_labels: { host: a, machine: stops, severity: warning }
            exp_annotations:
              summary: a has sent nothing for 15m 0s

  - name: a host that has sent only its past, as a job does, is not down
    input_series:
      - series: 'pi_day_cost_usd{host="a", month="2026-08"}'
        values: 9x5
    alert_rule_test:
      - { eval_time: 30m, alertname: PiSidecarDown }

  - name: reading that stays overdue fires, and a slow catch-up does not
    input_series:
      - series: 'pi_sidecar_lag_seconds{host="a"}'
        values: 0+60x20
      - series: 'pi_sidecar_lag_seconds{host="b"}'
        values: 0+60x8 0x12
    alert_rule_test:
      - { eval_time: 10m, alertname: PiIngestStalled }
      - eval_time: 12m
        alertname: PiIngestStalled
        exp_alerts:
          - exp_labels: { host: a, severity: critical }
            exp_annotations:
              summary: a has read no sessions for 12m 0s

  - name: an unreadable path fires
    input_series:
      - series: 'pi_sidecar_unreadable_paths{host="a"}'
        values: 2x5
      - series: 'pi_sidecar_unreadable_paths{host="b"}'
        values: 0x5
    alert_rule_test:
      - { eval_time: 1m, alertname: PiPathsUnreadable }
      - eval_time: 2m
        alertname: PiPathsUnreadable
        exp_alerts:
          - exp_labels: { host: a, severity: warning }
            exp_annotations:
              summary: a cannot read 2 of its files and folders, so its cost is a lower bound

  - name: a backlog that stands fires, and history going out does not
    input_series:
      - series: 'pi_sidecar_export_backlog{host="a"}'
        values: 40x30
      - series: 'pi_sidecar_export_backlog{host="b"}'
        values: 90000-1000x30
      - series: 'pi_sidecar_export_backlog{host="c"}'
        values: 0x30
    alert_rule_test:
      - { eval_time: 15m, alertname: PiExportBacklog }
      - eval_time: 20m
        alertname: PiExportBacklog
        exp_alerts:
          - exp_labels: { host: a, severity: warning }
            exp_annotations:
              summary: The spans of 40 entries are waiting on a

  - name: a queue that stays over half full fires
    input_series:
      - series: 'otelcol_exporter_queue_size{exporter="jaeger"}'
        values: 60x20
      - series: 'otelcol_exporter_queue_capacity{exporter="jaeger"}'
        values: 100x20
      - series: 'otelcol_exporter_queue_size{exporter="prometheus"}'
        values: 50x20
      - series: 'otelcol_exporter_queue_capacity{exporter="prometheus"}'
        values: 100x20
    alert_rule_test:
      - { eval_time: 14m, alertname: PiCollectorQueueFilling }
      - eval_time: 15m
        alertname: PiCollectorQueueFilling
        exp_alerts:
          - exp_labels: { exporter: jaeger, severity: warning }
            exp_annotations:
              summary: The Collector's queue for jaeger is 60% full
