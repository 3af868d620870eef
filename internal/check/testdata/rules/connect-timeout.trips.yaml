services:
  shop:
    calls:
      - to: stock
        timeout: 2s
        connectTimeout: 2s # warning: connect timeout 2s ≥ response timeout 2s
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
      tcp: {connectTimeout: 5s} # warning: 5s ≥ response timeout 3s
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: images}
spec:
  hosts: [images]
  http:
    - route: [{destination: {host: images}}]
      timeout: 10s # advice: Istio's default connect timeout 10s
