apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s # how often the sidecar pushes
      exemplarTraceIdDestinations:
        # Jaeger's own page, since a visitor who has not signed in cannot open Explore.
        - name: trace_id
          url: $JAEGER_PUBLIC_URL/trace/$${__value.raw}
          urlDisplayLabel: Open the trace

  - name: Jaeger
    uid: jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686

  - name: Alertmanager
    uid: alertmanager
    type: alertmanager
    access: proxy
    url: http://alertmanager:9093
    jsonData:
      implementation: prometheus
