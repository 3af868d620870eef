x-naive: &naive
  plain: true
  passesDeadline: true
  waive: [{rule: no-retry-budget, reason: not what this file is about}]

services:
  edge:
    <<: *naive
    timeout: 2s
    calls: [{to: shop, retry: {attempts: 4, pause: 1ms}}]
  shop:
    <<: *naive
    calls: [{to: stock, retry: {attempts: 4, pause: 1ms}}]
  stock:
    <<: *naive
    calls: [{to: db, retry: {attempts: 4, pause: 1ms}}] # error: 4 × 4 × 4 = 64×
  db: {}

  app: # retries in its code, and again in its sidecar
    <<: *naive
    timeout: 2s
    calls: [{to: search, retry: {attempts: 2, pause: 1ms}}]
  search: {}

  first: {plain: true, passesDeadline: true, timeout: 2s, calls: [{to: second}]}
  second: {plain: true, passesDeadline: true, calls: [{to: third}]}
  third: {}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: search}
spec:
  hosts: [search]
  http:
    - route: [{destination: {host: search}}]
      retries: {attempts: 2, retryOn: 5xx} # warning: 2 × 3 = 6×
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: second}
spec:
  hosts: [second]
  http:
    - route: [{destination: {host: second}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: third}
spec:
  hosts: [third]
  http:
    - route: [{destination: {host: third}}] # advice: 3 × 3 = 9×
