services:
  shop:
    calls:
      - {to: stock, retry: {attempts: 1, budget: {off: true}}}
  legacy:
    plain: true
    calls:
      - {to: stock, timeout: 1s, retry: {attempts: 2, pause: 10ms, budget: {ratio: 20%}}}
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
      retries: {attempts: 3, retryOn: "503"}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: search}
spec:
  host: search
  trafficPolicy:
    connectionPool: {tcp: {connectTimeout: 50ms}}
    retryBudget: {percent: 10}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
    - backendRefs: [{name: home}]
      timeouts: {request: 1s}
      retry: {codes: [503]}
---
apiVersion: gateway.networking.x-k8s.io/v1alpha1
kind: XBackendTrafficPolicy
metadata: {name: home}
spec:
  targetRefs: [{kind: Service, name: home}]
  retryConstraint: {}
