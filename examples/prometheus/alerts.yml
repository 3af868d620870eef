# Alerts for any service that reports through curfewotel. Those marked "page"
# mean that callers get errors; the others, that a protection is hiding a fault.
groups:
  - name: curfew
    rules:
      - alert: CurfewRequestsRefused
        expr: |
          sum by (job, curfew_server) (rate(curfew_requests_total{curfew_result="overloaded"}[5m]))
            / sum by (job, curfew_server) (rate(curfew_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.curfew_server }} is overloaded, and refuses {{ $value | humanizePercentage }} of its requests."

      - alert: CurfewRequestsOutOfTime
        expr: |
          sum by (job, curfew_server) (rate(curfew_requests_total{curfew_result=~"timeout|no-time"}[5m]))
            / sum by (job, curfew_server) (rate(curfew_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.curfew_server }} arrive too late or run out of time."

      # An open breaker is half-open during each probe, so both states count.
      - alert: CurfewBreakerOpen
        expr: max by (job, curfew_dependency) (curfew_breaker_state{curfew_state=~"open|half-open"}) == 1
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.curfew_dependency }} is down, and calls to it are refused."

      - alert: CurfewBreakerLeftForced
        expr: max by (job, curfew_dependency) (curfew_breaker_state{curfew_state=~"forced-open|forced-closed"}) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "The breaker of {{ $labels.curfew_dependency }} has been forced for an hour."

      - alert: CurfewCallsFailing
        expr: |
          sum by (job, curfew_dependency) (rate(curfew_calls_total{curfew_result=~"failed|timeout|refused|no-time"}[5m]))
            / sum by (job, curfew_dependency) (rate(curfew_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.curfew_dependency }} fail in spite of retries."

      - alert: CurfewOwnLimitReached
        expr: |
          sum by (job, curfew_dependency) (rate(curfew_calls_total{curfew_result=~"bulkhead-full|rate-limited"}[5m]))
            / sum by (job, curfew_dependency) (rate(curfew_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The bulkhead or the rate limit refuses {{ $value | humanizePercentage }} of the calls to {{ $labels.curfew_dependency }}."

      # Successes refill the budget, so an idle client's stays low without harm.
      - alert: CurfewRetryBudgetSpent
        expr: |
          min by (job, curfew_dependency) (avg_over_time(curfew_retry_budget[5m])) < 1
            and sum by (job, curfew_dependency) (rate(curfew_attempts_total{curfew_outcome=~"failed|unknown|not-run"}[5m])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.curfew_dependency }} fails more often than retries can make up for."

      - alert: CurfewAnswersDegraded
        expr: sum by (job, curfew_degradation) (rate(curfew_degraded_answers_total[2m])) > 0
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.curfew_degradation }} keeps giving degraded answers."
