# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'curfew_requests_total{curfew_server="shop", curfew_result="ok"}', values: 0+90x70}
      - {series: 'curfew_requests_total{curfew_server="shop", curfew_result="overloaded"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: CurfewRequestsRefused, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewRequestsRefused
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: page, curfew_server: shop}
            exp_annotations: {summary: "shop is overloaded, and refuses 10% of its requests."}
  - interval: 1m
    input_series:
      - {series: 'curfew_requests_total{curfew_server="shop", curfew_result="ok"}', values: 0+90x70}
      - {series: 'curfew_requests_total{curfew_server="shop", curfew_result="no-time"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: CurfewRequestsOutOfTime, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewRequestsOutOfTime
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: page, curfew_server: shop}
            exp_annotations: {summary: "10% of the requests to shop arrive too late or run out of time."}
  - interval: 1m
    input_series:
      - {series: 'curfew_breaker_state{curfew_dependency="stock", curfew_state="open"}', values: 1x68 0 1}
      - {series: 'curfew_breaker_state{curfew_dependency="stock", curfew_state="half-open"}', values: 0x68 1 0}
    alert_rule_test:
      - {alertname: CurfewBreakerOpen, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewBreakerOpen
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, curfew_dependency: stock}
            exp_annotations: {summary: "stock is down, and calls to it are refused."}
  - interval: 1m
    input_series:
      - {series: 'curfew_breaker_state{curfew_dependency="stock", curfew_state="forced-open"}', values: 1x70}
    alert_rule_test:
      - {alertname: CurfewBreakerLeftForced, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewBreakerLeftForced
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, curfew_dependency: stock}
            exp_annotations: {summary: "The breaker of stock has been forced for an hour."}
  - interval: 1m
    input_series:
      - {series: 'curfew_calls_total{curfew_dependency="stock", curfew_result="ok"}', values: 0+90x70}
      - {series: 'curfew_calls_total{curfew_dependency="stock", curfew_result="timeout"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: CurfewCallsFailing, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewCallsFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, curfew_dependency: stock}
            exp_annotations: {summary: "10% of the calls to stock fail in spite of retries."}
  - interval: 1m
    input_series:
      - {series: 'curfew_calls_total{curfew_dependency="stock", curfew_result="ok"}', values: 0+90x70}
      - {series: 'curfew_calls_total{curfew_dependency="stock", curfew_result="bulkhead-full"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: CurfewOwnLimitReached, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewOwnLimitReached
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, curfew_dependency: stock}
            exp_annotations: {summary: "The bulkhead or the rate limit refuses 10% of the calls to stock."}
  - interval: 1m
    input_series:
      - {series: 'curfew_retry_budget{curfew_dependency="stock"}', values: 0x70}
      - {series: 'curfew_attempts_total{curfew_dependency="stock", curfew_outcome="failed"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: CurfewRetryBudgetSpent, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewRetryBudgetSpent
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, curfew_dependency: stock}
            exp_annotations: {summary: "stock fails more often than retries can make up for."}
  - interval: 1m
    input_series:
      - {series: 'curfew_degraded_answers_total{curfew_degradation="prices", curfew_reason="timeout"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: CurfewAnswersDegraded, eval_time: 1m, exp_alerts: []}
      - alertname: CurfewAnswersDegraded
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, curfew_degradation: prices}
            exp_annotations: {summary: "prices keeps giving degraded answers."}
