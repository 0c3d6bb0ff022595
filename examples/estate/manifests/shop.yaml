# A well-made frontend, which finds a badly placed backend by name. No request for a page needs redis or rpc.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, namespace: shop}
spec:
  ingressClassName: traefik
  rules:
    - host: shop.lab.invalid
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: frontend, port: {name: http}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: frontend, namespace: shop}
data:
  nginx.conf: |
    user root;
    daemon off;
    pid /tmp/nginx.pid;
    error_log stderr crit;
    events {}
    http {
      access_log off;
      resolver 198.18.128.10 valid=1s ipv6=off;
      resolver_timeout 500ms;
      server {
        listen 8080;
        location = /healthz { return 200 "ok\n"; }
        location / {
          set $upstream backend.shop.svc.cluster.local;
          proxy_pass http://$upstream;
          proxy_connect_timeout 500ms;
        }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: frontend, namespace: shop}
spec:
  replicas: 3
  selector:
    matchLabels: {app: frontend}
  template:
    metadata:
      labels: {app: frontend}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: frontend}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: nginx
          image: lab.invalid/tools:1
          command: [/bin/nginx, -e, stderr, -c, /conf/nginx.conf]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          volumeMounts: [{name: conf, mountPath: /conf}, {name: cache, mountPath: /var/lib/nginx}]
      volumes: [{name: conf, configMap: {name: frontend}}, {name: cache, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: frontend, namespace: shop}
spec:
  selector: {app: frontend}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: frontend, namespace: shop}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: frontend}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: backend, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: backend}
  template:
    metadata:
      labels: {app: backend}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]
      containers:
        - name: app
          image: lab.invalid/app:1
          env: [{name: START_DELAY_MS, value: "4000"}, {name: DRAIN_MS, value: "0"}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: backend, namespace: shop}
spec:
  selector: {app: backend}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis, namespace: shop}
spec:
  replicas: 1
  serviceName: redis-headless
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]
      containers:
        - name: redis
          image: lab.invalid/tools:1
          command: [/bin/redis-server, --protected-mode, "no", --dir, /data]
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe: {tcpSocket: {port: redis}, initialDelaySeconds: 3, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: redis, namespace: shop}
spec:
  selector: {app: redis}
  ports: [{name: redis, port: 6379, targetPort: redis}]
---
apiVersion: v1
kind: Service
metadata: {name: redis-headless, namespace: shop}
spec:
  clusterIP: None
  selector: {app: redis}
  ports: [{name: redis, port: 6379}]
---
# A gRPC server with the standard health service. Each pod is an etcd of its own, which holds nothing.
apiVersion: apps/v1
kind: Deployment
metadata: {name: rpc, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: rpc}
  template:
    metadata:
      labels: {app: rpc}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: rpc}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: etcd
          image: lab.invalid/etcd:1
          command:
            - /bin/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --advertise-client-urls=http://127.0.0.1:2379
            - --data-dir=/tmp/data
          ports: [{name: grpc, containerPort: 2379}]
          readinessProbe: {grpc: {port: 2379}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: rpc, namespace: shop}
spec:
  selector: {app: rpc}
  ports: [{name: grpc, port: 2379, targetPort: grpc}]
