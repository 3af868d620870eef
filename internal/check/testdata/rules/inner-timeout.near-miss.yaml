services:
  shop:
    timeout: 2s
    latency: {median: 100ms}
    calls:
      - to: stock
        timeout: 1899ms
  stock:
    timeout: 1898ms

  reports:
    routes:
      GET /export: {timeout: 1m}
    calls:
      - {to: archive, timeout: 30s}
  archive: # its trusted callers may lengthen the default
    trusted: [10.0.0.0/8]
    calls:
      - {to: disk, timeout: 20s}
  disk: {}

  hurried: {calls: [{to: search, timeout: 200ms}]}
  patient: {calls: [{to: search, timeout: 2s}]}
  search:
    timeout: 1s # caps the patient caller
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
    - backendRefs: [{name: home}]
      timeouts: {request: 1s, backendRequest: 1s}
