services:
  shop:
    calls:
      - to: stock
        retry:
          budget: {off: true} # warning: 3 attempts × every call = 3×
  legacy:
    plain: true
    calls:
      - {to: stock, timeout: 1s, retry: {attempts: 2, pause: 10ms}} # warning: 2 attempts
  stock: {}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: search}
spec:
  hosts: [search]
  http:
    - route: [{destination: {host: search}}]
      timeout: 1s
      retries: {attempts: 3, retryOn: "503"} # warning: 4 attempts
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: search}
spec:
  host: search
  trafficPolicy:
    connectionPool: {tcp: {connectTimeout: 50ms}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
    - backendRefs: [{name: home}]
      timeouts: {request: 1s}
      retry: {} # advice: 3 attempts
