services:
  shop:
    timeout: 2s
    latency: {median: 100ms}
    calls:
      - to: stock
        timeout: 1900ms # warning: 1.9s ≥ 1.9s left (shop's timeout of 2s − 100ms used before)
  stock:
    timeout: 3s # warning: 3s ≥ 1.9s left

  reports:
    calls:
      - to: archive
        timeout: 30s # warning: 30s ≥ 15s left (reports's default timeout of 15s)
  archive: {}

  legacy:
    plain: true
    deadline: 1s
    calls:
      - {to: archive, timeout: 5s} # error: 5s ≥ 1s left (the callers' deadline of 1s)

  hurried: {calls: [{to: search, timeout: 200ms}]}
  patient: {calls: [{to: search, timeout: 2s}]}
  search:
    calls:
      - {to: archive, timeout: 1s} # advice: 1s ≥ 200ms left
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
    - backendRefs: [{name: home}]
      timeouts:
        request: 1s
        backendRequest: 2s # warning: timeouts.backendRequest 2s > timeouts.request 1s
