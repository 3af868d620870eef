# yaml-language-server: $schema=../curfewconfig/curfew.schema.json
#
# A small shop. "curfew check" judges it, "curfew lab --config" runs it, and the
# proxy or a Go program loads one service's part. See docs/config.md.

services:
  shop:
    timeout: 2s
    rate: 100/s     # from browsers
    deadline: 5s    # which wait this long
    workers: 200
    latency: {median: 5ms, p99: 20ms}
    goal: {latency: 500ms, share: 99%}
    proxy:
      listen: 127.0.0.1:8080
      to: http://127.0.0.1:9000
    calls:
      - to: stock
        timeout: 500ms
        retry: {attempts: 3}
        proxy: {listen: "127.0.0.1:9001", to: "http://127.0.0.1:8081"}
      - to: reviews
        parallel: true # together with stock
        timeout: 200ms
        optional: true
        fallback: true
      - to: payments
        timeout: 1s
        idempotent: false

  stock:
    timeout: 400ms
    workers: 100
    latency: {median: 3ms, p99: 10ms}
    calls:
      - to: shards
        fanOut: 8
        timeout: 300ms

  shards:
    latency: {median: 4ms, p99: 30ms}

  reviews:
    latency: {median: 20ms, p99: 120ms}

  payments:
    plain: true # somebody else's service
    latency: {median: 80ms, p99: 300ms}
