services:
  shop:
    calls:
      - to: stock
        timeout: 1s
        attemptTimeout: 400ms
        retry: {attempts: 3} # warning: 3 × 400ms = 1.2s > timeout 1s
      - to: stock
        timeout: 1s
        retry: {attempts: 4, pause: 300ms} # warning: 1.05s of pauses
      - to: stock
        timeout: 1s
        attemptTimeout: 1s # warning: 1 × 1s = 1s ≥ timeout 1s
  cart:
    timeout: 1s
    calls:
      - to: prices
        retry: {attempts: 4} # warning: 4 × 300ms = 1.2s > 1s left
  stock: {}
  prices: {latency: {median: 300ms}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: search}
spec:
  hosts: [search]
  http:
    - route: [{destination: {host: search}}]
      timeout: 3s
      retries: {attempts: 3, perTryTimeout: 1s} # warning: 4 × 1s = 4s > timeout 3s; 3 retries make 4 attempts
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: search}
spec:
  host: search
  trafficPolicy:
    connectionPool: {tcp: {connectTimeout: 50ms}}
    retryBudget: {percent: 10}
