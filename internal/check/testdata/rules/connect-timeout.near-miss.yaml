services:
  shop:
    calls:
      - {to: stock, timeout: 2s, connectTimeout: 1s}
      - {to: stock, timeout: 100ms} # curfew's default shrinks to fit
  stock: {}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: search}
spec:
  hosts: [search]
  http:
    - route: [{destination: {host: search}}]
      timeout: 3s
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: search}
spec:
  host: search
  trafficPolicy:
    connectionPool:
      tcp: {connectTimeout: 1s}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: images}
spec:
  hosts: [images]
  http:
    - route: [{destination: {host: images}}]
      timeout: 11s
