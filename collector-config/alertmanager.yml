receivers:
  # Where notifications go: uncomment one or more, then `docker compose restart alertmanager`.
  # Until then, alerts show only in Grafana and in Alertmanager's own page.
  - name: notify
    # webhook_configs:
    #   - url: https://example.com/alerts
    # slack_configs:
    #   - api_url_file: /etc/otel-pi/secrets/slack-url
    #     send_resolved: true
    #     text: "{{ range .Alerts }}{{ .Annotations.summary }}\n{{ end }}"
    # email_configs:
    #   - to: you@example.com
    #     from: otel-pi@example.com
    #     smarthost: smtp.example.com:587
    #     auth_username: otel-pi@example.com
    #     auth_password_file: /etc/otel-pi/secrets/smtp-password

route:
  receiver: notify
  group_by: [alertname, host]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      group_wait: 5s
      group_interval: 1m
      repeat_interval: 4h
    # These last until the month turns, a price is set or a laptop wakes.
    - matchers: ['alertname=~"PiBudget.*|PiUnpricedSpend|PiContextFootprintHigh|PiSidecarDown"']
      repeat_interval: 1d
    # Useful only while the session is still running.
    - matchers: ['alertname=~"PiSessionNearCompaction|PiSpendRateHigh"']
      group_wait: 5s
      group_interval: 1m
      repeat_interval: 4h

inhibit_rules:
  # The higher level of one budget says all that its lower levels do.
  - source_matchers: ['alertname="PiBudgetBlock"']
    target_matchers: ['alertname="PiBudgetDowngrade"']
    equal: [host, machine, scope]
  - source_matchers: ['alertname=~"PiBudgetBlock|PiBudgetDowngrade"']
    target_matchers: ['alertname="PiBudgetWarn"']
    equal: [host, machine, scope]
  # One outage at a provider trips all three.
  - source_matchers: ['alertname="PiModelErrorRateHigh"']
    target_matchers: ['alertname=~"PiRetryStorm|PiFailureStreak"']
    equal: [host, machine, agent, project]
