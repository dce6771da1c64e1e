apiVersion: 1

providers:
  - name: otel-pi
    type: file
    folder: otel-pi
    options:
      path: /etc/grafana/dashboards
