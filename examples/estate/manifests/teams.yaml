# Other teams' workloads, each with one weakness.
apiVersion: v1
kind: Namespace
metadata: {name: payments}
---
# Its budget never allows an eviction. Both replicas start on n3.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: payments}
spec:
  replicas: 2
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n3]}]
      containers:
        - name: app
          image: lab.invalid/app:1
          env: [{name: START_DELAY_MS, value: "1000"}, {name: DRAIN_MS, value: "3000"}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: ledger, namespace: payments}
spec:
  selector: {app: ledger}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger, namespace: payments}
spec:
  minAvailable: 2
  selector:
    matchLabels: {app: ledger}
---
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
# One replica, which is slow to start.
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: search}
spec:
  replicas: 1
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]
      containers:
        - name: app
          image: lab.invalid/app:1
          env: [{name: START_DELAY_MS, value: "8000"}, {name: DRAIN_MS, value: "0"}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: search, namespace: search}
spec:
  selector: {app: search}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: v1
kind: Namespace
metadata: {name: reports}
---
# No readiness probe, so a new pod gets requests before it listens.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: reports}
spec:
  replicas: 2
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      containers:
        - name: app
          image: lab.invalid/app:1
          env: [{name: START_DELAY_MS, value: "4000"}, {name: DRAIN_MS, value: "3000"}]
          ports: [{name: http, containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: reports, namespace: reports}
spec:
  selector: {app: reports}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: v1
kind: Namespace
metadata: {name: batch}
---
# No Service.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: batch}
spec:
  replicas: 1
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - {name: worker, image: "lab.invalid/app:1", args: [pause]}
