# These read gauges that go by the entries' own times, so old sessions alert nobody.
groups:
  - name: otel-pi-spend
    rules:
      - alert: PiSpendRateHigh
        expr: sum by (host, machine) (pi_spend_usd{window="hour", billing="metered"}) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.host }} spent ${{ printf "%.2f" $value }} in the last hour'

      - alert: PiUnpricedSpend
        expr: |
          sum by (host, machine, provider, model) (pi_spend_unpriced_calls{window="hour"}) > 0
          unless on (host, machine, provider) pi_spend_usd{window="hour", billing="subscription"}
        for: 5m
        labels: { severity: info }
        annotations:
          summary: >-
            {{ $labels.provider }}/{{ $labels.model }} has no price, and {{ $labels.host }}
            made {{ $value }} calls to it in the last hour

      # A host has budget limits only once a budget is set or the guard is installed.
      - alert: PiBudgetWarn
        expr: pi_budget_spend_usd >= on (host, machine, scope) pi_budget_limit_usd{level="warn"}
        labels: { severity: info }
        annotations:
          summary: >-
            {{ $labels.host }} has spent ${{ printf "%.2f" $value }}, which reaches the warning
            level of its {{ $labels.scope }} budget

      - alert: PiBudgetDowngrade
        expr: pi_budget_spend_usd >= on (host, machine, scope) pi_budget_limit_usd{level="downgrade"}
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.host }} has spent ${{ printf "%.2f" $value }}, which reaches the downgrade
            level of its {{ $labels.scope }} budget

      - alert: PiBudgetBlock
        expr: pi_budget_spend_usd >= on (host, machine, scope) pi_budget_limit_usd{level="block"}
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.host }} has spent ${{ printf "%.2f" $value }}, which reaches the block
            level of its {{ $labels.scope }} budget
