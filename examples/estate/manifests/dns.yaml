# Cluster DNS, as one replica on n2.
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: coredns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
      # It turns unready and goes on answering. nginx asks from one UDP socket, which stays with a pod until that is unready.
      health {
        lameduck 5s
      }
      ready
      kubernetes cluster.local
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 1
  selector:
    matchLabels: {k8s-app: kube-dns}
  template:
    metadata:
      labels: {k8s-app: kube-dns}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]
      containers:
        - name: coredns
          image: lab.invalid/coredns:1
          command: [/bin/coredns, -conf, /conf/Corefile]
          ports: [{name: dns, containerPort: 53, protocol: UDP}]
          readinessProbe:
            {httpGet: {path: /ready, port: 8181}, initialDelaySeconds: 4, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 1}
          volumeMounts: [{name: conf, mountPath: /conf}]
      volumes: [{name: conf, configMap: {name: coredns}}]
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  selector: {k8s-app: kube-dns}
  clusterIP: 198.18.128.10 # the lab's kubelets give pods this address
  ports: [{name: dns, port: 53, protocol: UDP}]
