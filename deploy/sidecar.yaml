# A service with curfew proxy beside it. It needs Kubernetes 1.30 or later.
# Replace the two images, and see docs/proxy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: curfew
data:
  curfew.yaml: |
    services:
      shop:
        routes:
          GET /healthz: {exempt: true}
        proxy:
          listen: ":8080"
          to: http://127.0.0.1:9000
          admin: ":9090"
          grace: 1s # the application has already stopped by then
        calls:
          - to: stock
            proxy: {listen: "127.0.0.1:7001", to: "http://stock"}
      stock: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # An init container that always restarts is a sidecar: it is ready before
      # the application starts, and is stopped after it.
      initContainers:
        - name: curfew
          image: curfew:local
          restartPolicy: Always
          args: [proxy, --config, /etc/curfew/curfew.yaml, --service, shop, --log-format, json]
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/curfew, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: shop
          image: shop:local
          env:
            - {name: LISTEN, value: "127.0.0.1:9000"}
            - {name: STOCK_URL, value: "http://127.0.0.1:7001"}
          # Through the proxy, since the application listens on loopback only.
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
          # Keep serving until callers have learned that the pod is leaving.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
      volumes:
        - {name: config, configMap: {name: curfew}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {name: http, port: 80, targetPort: 8080}
