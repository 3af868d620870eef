services:
  legacy:
    plain: true
    calls:
      - to: payments
        timeout: 1s
        idempotent: false
        honorsKeys: true
        retry: {attempts: 3, pause: 10ms, budget: {}}
  shop: # curfew repeats only what was not sent, but its sidecar does not know
    calls:
      - {to: orders, idempotent: false, retry: {attempts: 3}}
  payments: {}
  orders: {}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: orders}
spec:
  hosts: [orders]
  http:
    - route: [{destination: {host: orders}}]
      retries: {attempts: 1, retryOn: connect-failure}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: orders}
spec:
  host: orders
  trafficPolicy:
    retryBudget: {percent: 10}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: mail}
spec:
  hosts: [mail]
  http:
    - route: [{destination: {host: mail}}]
      match: [{method: {exact: PUT}}]
      timeout: 1s
      retries: {attempts: 3, retryOn: gateway-error}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: mail}
spec:
  host: mail
  trafficPolicy:
    connectionPool: {tcp: {connectTimeout: 50ms}}
    retryBudget: {percent: 10}
