groups:
  - name: snapserve
    rules:
      - alert: SnapserveDown
        expr: up{job="snapserve"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: SnapserveEngineFailing
        expr: increase(snapserve_engine_failures_total[15m]) >= 2
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.model_name }} keeps failing on {{ $labels.device }}. The log has the cause."
      - alert: SnapserveServerErrors
        expr: |
          sum by (instance) (rate(snapserve_http_requests_total{route=~"/v1/(chat/completions|completions|responses|embeddings)", status=~"5.."}[5m]))
            / sum by (instance) (rate(snapserve_http_requests_total{route=~"/v1/(chat/completions|completions|responses|embeddings)"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."
      - alert: SnapserveFallingBack
        expr: increase(snapserve_request_fallbacks_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Requests for {{ $labels.model_name }} had to leave {{ $labels.device }}."
      - alert: SnapserveQueueFull
        expr: rate(snapserve_request_refusals_total{reason="queue_full"}[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses requests, as its queue is full."
      - alert: SnapserveSlowFirstToken
        expr: histogram_quantile(0.9, rate(snapserve_time_to_first_token_seconds_bucket[10m])) > 40
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A tenth of the requests for {{ $labels.model_name }} wait over 40 s for a token."
      - alert: SnapserveContextFull
        expr: snapserve_kv_cache_usage_perc > 0.9 and snapserve_num_requests_waiting > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Requests for {{ $labels.model_name }} wait for room in its context. Raise --nctx."
      - alert: SnapserveThrottled
        expr: snapserve_throttled == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Heat slows {{ $labels.instance }}."
