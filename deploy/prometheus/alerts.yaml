# For a job named `carrel` that scrapes /metrics of each node, with a token.
groups:
  - name: carrel
    rules:
      - alert: CarrelNodeDown
        expr: up{job="carrel"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer. Others take over what it had saved."
      - alert: CarrelLeaseLapsed
        expr: carrel_lease_held == 0
        for: 30s
        annotations:
          summary: "{{ $labels.instance }} cannot reach the database, and its sandboxes stand still."
      - alert: CarrelFilesLost
        expr: increase(carrel_takeovers_total{files="lost"}[15m]) > 0 or (carrel_takeovers_total{files="lost"} unless carrel_takeovers_total{files="lost"} offset 15m)
        annotations:
          summary: Conversations lost unsaved files with their node. They have been told.
      - alert: CarrelFilesUnsaved
        expr: min_over_time(carrel_unsaved_conversations[10m]) > 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} is behind with its uploads. Check the bucket."
      - alert: CarrelAtCapacity
        expr: rate(carrel_at_capacity_total{limit="daemon"}[5m]) > 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} refuses calls because every sandbox is busy. Add a node."
      - alert: CarrelErrors
        expr: sum(rate(carrel_http_requests_total{status=~"5.."}[5m])) / sum(rate(carrel_http_requests_total[5m])) > 0.05
        for: 10m
        annotations:
          summary: Over 5% of requests fail.
