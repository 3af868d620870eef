services:
  shop: # curfew's default bounds the call, whatever the route says
    calls: [{to: prices}]
  batch: # the service's own timeout bounds its calls
    plain: true
    timeout: 5s
    calls: [{to: stock}]
  cron: # the route bounds the call
    plain: true
    calls: [{to: home}]
  stock: {}
  prices: {}
  home: {}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: prices}
spec:
  hosts: [prices]
  http:
    - route: [{destination: {host: prices}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: old}
spec:
  hosts: [old]
  http:
    - redirect: {uri: /new}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
    - backendRefs: [{name: home}]
      timeouts: {request: 0s, backendRequest: 2s}
