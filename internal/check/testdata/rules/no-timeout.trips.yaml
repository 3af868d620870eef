services:
  shop:
    plain: true
    calls:
      - to: stock # error: no limit
      - to: prices
  stock: {}
  prices: {}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: prices}
spec:
  hosts: [prices]
  http:
    - route: [{destination: {host: prices}}] # error: Istio has none by default
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: search}
spec:
  hosts: [search]
  http:
    - route: [{destination: {host: search}}]
      timeout: 0s # warning: 0s turns it off
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: images}
spec:
  hosts: [images]
  http:
    - route: [{destination: {host: images}}] # warning: perTryTimeout does nothing without retries.attempts
      retries:
        perTryTimeout: 1s
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
    - backendRefs: [{name: home}] # warning: left to the implementation
    - backendRefs: [{name: blog}]
      timeouts: {request: 0s} # warning: 0s turns it off
    - backendRefs: [{name: help}]
      timeouts: {backendRequest: 0s} # warning: backendRequest of 0s
