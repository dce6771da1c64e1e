groups:
  - name: otel-pi-sidecar
    rules:
      # A sidecar that pushes has no `up` series. After a day, a host counts as retired.
      # The last line spares a host that has gained its `machine` label by an upgrade.
      - alert: PiSidecarDown
        expr: |
          time() - max by (host, machine) (max_over_time(timestamp(pi_sidecar_build_info)[1d:5m]))
          unless on (host, machine) pi_sidecar_build_info
          unless on (host, machine) max by (host) (pi_sidecar_build_info)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.host }} has sent nothing for {{ $value | humanizeDuration }}"

      - alert: PiIngestStalled
        expr: pi_sidecar_lag_seconds > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.host }} has read no sessions for {{ $value | humanizeDuration }}"

      - alert: PiPathsUnreadable
        expr: pi_sidecar_unreadable_paths > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.host }} cannot read {{ $value }} of its files and folders,
            so its cost is a lower bound

      # A backlog that shrinks is history going out.
      - alert: PiExportBacklog
        expr: pi_sidecar_export_backlog > 0 and delta(pi_sidecar_export_backlog[5m]) >= 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The spans of {{ $value }} entries are waiting on {{ $labels.host }}"

      # Once the Collector has taken data, no sidecar knows that it is stuck.
      - alert: PiCollectorQueueFilling
        expr: otelcol_exporter_queue_size / (otelcol_exporter_queue_capacity > 0) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            The Collector's queue for {{ $labels.exporter }} is
            {{ $value | humanizePercentage }} full
