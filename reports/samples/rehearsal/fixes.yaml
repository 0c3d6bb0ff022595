# kubectl --context=demo create --dry-run=client --validate=false -f fixes.yaml -l 'created-by!=gameday' -o jsonpath='{.metadata.namespace} {.kind}/{.metadata.name} {@}{"\n"}' | while read -r ns object patch; do kubectl --context=demo -n "$ns" patch "$object" -p "$patch"; done; kubectl --context=demo apply -f fixes.yaml -l created-by=gameday
# Apply the file with that line, and not with a plain `kubectl apply`: its patches hold only the fields that change.
# Put them into your own manifests too, or the next deploy takes them out.
#
# StatefulSet shop/redis: It made requests to shop/redis fail.
# There is no patch, since it keeps data or is set up to run once, and a plain second replica would split that data.
# Replicate it by the application's own means, or accept the pause.
#
# Deployment batch/worker: It was left with no ready pod.
# It needs a second replica, a rule that spreads it over nodes, a preference for different zones, and a budget that lets one pod go at a time.
# There is no patch, since a workload with one replica and no Service often must not run twice.
---
# Deployment search/search: It made requests to search/search fail.
# It needs a second replica, a rule that spreads it over nodes, a preference for different zones, a budget that lets one pod go at a time, and a preStop sleep of 5 s (a usual time, since none was measured).
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: search}
spec:
  replicas: 2
  template:
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: search}}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: search}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: app
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: search, namespace: search, labels: {created-by: gameday}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: search}}
---
# Deployment ingress/traefik: It made requests to shop/frontend fail.
# It needs a second replica, a rule that spreads it over nodes, a preference for different zones, a budget that lets one pod go at a time, and a preStop sleep of 5 s (a usual time, since none was measured).
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: ingress}
spec:
  replicas: 2
  template:
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: traefik}}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: traefik}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: traefik
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: traefik, namespace: ingress, labels: {created-by: gameday}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: traefik}}
---
# Deployment shop/backend: It made requests to shop/backend fail.
# It needs a rule that spreads it over nodes, a preference for different zones, a budget that lets one pod go at a time, and a preStop sleep of 5 s (requests still reached a pod 1.2 s after it was told to stop).
apiVersion: apps/v1
kind: Deployment
metadata: {name: backend, namespace: shop}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: backend}}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: backend}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: app
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: backend, namespace: shop, labels: {created-by: gameday}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: backend}}
---
# Deployment kube-system/coredns: It made requests to shop/frontend fail.
# It needs a second replica, a rule that spreads it over nodes, a preference for different zones, a budget that lets one pod go at a time, and a preStop sleep of 5 s (a usual time, since none was measured).
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  template:
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {k8s-app: kube-dns}}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {k8s-app: kube-dns}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: coredns
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: coredns, namespace: kube-system, labels: {created-by: gameday}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {k8s-app: kube-dns}}
---
# Deployment shop/rpc: It made requests to shop/rpc fail.
# It needs a budget that lets one pod go at a time, and a preStop sleep of 5 s (requests still reached a pod 1.2 s after it was told to stop).
apiVersion: apps/v1
kind: Deployment
metadata: {name: rpc, namespace: shop}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 35
      containers:
        - name: etcd
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: rpc, namespace: shop, labels: {created-by: gameday}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: rpc}}
---
# Deployment payments/ledger: Its budget stopped the drain.
# It needs a rule that spreads it over nodes, a preference for different zones, its budget ledger to let one pod go at a time, and a preStop sleep of 5 s (a usual time, since none was measured).
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: payments}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: ledger}}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: ledger}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: app
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger, namespace: payments}
spec:
  minAvailable: null
  maxUnavailable: 1
  selector: {matchLabels: {app: ledger}}
---
# Deployment reports/reports: It has no readiness probe, so a new pod gets requests whether or not it can serve them.
# It needs a rule that spreads it over nodes, a preference for different zones, a budget that lets one pod go at a time, a preStop sleep of 5 s (a usual time, since none was measured), and a readiness probe, on port 8080.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: reports}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: reports}}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: reports}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: app
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: reports, namespace: reports, labels: {created-by: gameday}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: reports}}
