# yaml-language-server: $schema=../curfewconfig/curfew.schema.json
#
# A shop whose settings each look reasonable, but fail together.
#
#   curfew check examples/fragile.yaml
#   curfew lab --config examples/fragile.yaml --report fragile.html

services:
  shop:
    timeout: 2s
    rate: 100/s
    deadline: 3s
    workers: 50
    latency: {median: 20ms, p99: 40ms}
    calls:
      - {to: stock, timeout: 400ms}
      - {to: reviews, timeout: 1500ms, parallel: true, optional: true, fallback: true}

  stock:
    plain: true # does not run curfew
    latency: {median: 40ms, p99: 80ms}
    calls:
      - {to: warehouse, timeout: 1s}

  warehouse:
    latency: {median: 60ms, p99: 150ms}

  reviews:
    latency: {median: 80ms, p99: 300ms}

lab:
  experiments:
    - name: reviews hangs
      faults: [{service: reviews, kind: hang}]
      expect: {success: 95%, recovery: 2s}
