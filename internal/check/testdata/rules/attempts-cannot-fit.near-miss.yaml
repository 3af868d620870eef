services:
  shop:
    calls:
      - to: stock
        timeout: 1200ms
        attemptTimeout: 400ms
        retry: {attempts: 3}
      - to: stock
        timeout: 1100ms
        retry: {attempts: 4, pause: 300ms}
      - to: stock
        timeout: 1s
        attemptTimeout: 600ms # nobody asked for a third attempt
  cart:
    timeout: 1s
    calls:
      - to: prices
        retry: {attempts: 3}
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
      retries: {attempts: 2, perTryTimeout: 1s}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: search}
spec:
  host: search
  trafficPolicy:
    connectionPool: {tcp: {connectTimeout: 50ms}}
    retryBudget: {percent: 10}
