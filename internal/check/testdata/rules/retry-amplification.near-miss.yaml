x-naive: &naive
  plain: true
  passesDeadline: true
  timeout: 2s
  waive: [{rule: no-retry-budget, reason: not what this file is about}]
x-eager: &eager
  retry: {attempts: 4, budget: {off: true}}
  waive: [{rule: no-retry-budget, reason: not what this file is about}]

services:
  # Only the hop next to the failure retries.
  edge: {calls: [{to: shop, <<: *eager}]}
  shop: {calls: [{to: stock, <<: *eager}]}
  stock: {calls: [{to: db, <<: *eager}]}

  # A fallback keeps the failure from the hop above.
  page:
    <<: *naive
    calls: [{to: widget, retry: {attempts: 4, pause: 1ms}}]
  widget:
    <<: *naive
    timeout: 1s
    calls: [{to: db, retry: {attempts: 4, pause: 1ms}, fallback: true}]

  # A budget holds one layer down, and the sidecar repeats only what was not sent.
  app:
    <<: *naive
    calls: [{to: cart, retry: {attempts: 4, pause: 1ms}}]
  cart: {calls: [{to: search}]}
  search: {}
  db: {}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: search}
spec:
  hosts: [search]
  http:
    - route: [{destination: {host: search}}]
      retries: {attempts: 3, retryOn: "connect-failure,refused-stream"}
