---
# Source: shop/templates/disabled.yaml
---
# Source: shop/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels:
    app: shop
    app: shop # two of a chart's helpers gave the same label
spec:
  replicas: 2
---
# Source: shop/templates/alerts.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: alerts
data:
  summary: |
    {{ $labels.pod }} is down
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: shop}
  - apiVersion: networking.istio.io/v1alpha3
    kind: VirtualService
    metadata:
      name: shop
      creationTimestamp: null
      annotations:
    spec:
      hosts: [shop]
      http:
        - route: [{destination: {host: shop}, weight: 100}]
          timeout: "3s"
          retries:
        - redirect: {uri: /}
    status: {}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
    - matches: [{path: {type: PathPrefix, value: /cart}}]
      backendRefs: [{name: cart, port: 80}]
      timeouts: {request: 4s}
---
apiVersion: networking.istio.io/v1
kind: Virtualservice
metadata: {name: slip}
spec:
  http: [{route: [{destination: {host: slip}}]}]
