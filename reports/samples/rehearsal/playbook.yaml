version: 1
name: rehearsal
hypothesis: No service is harmed when the nodes are drained one at a time.
targets:
- name: ingress/traefik
  service: ingress/traefik
  protocol: none
- name: kube-system/kube-dns
  service: kube-system/kube-dns
  protocol: none
- name: payments/ledger
  service: payments/ledger:80
  protocol: http
  path: /healthz
  rate: 10
  timeout: 2s
- name: reports/reports
  service: reports/reports
  protocol: none
- name: search/search
  service: search/search:80
  protocol: http
  path: /healthz
  rate: 10
  timeout: 2s
- name: shop/backend
  service: shop/backend:80
  protocol: http
  path: /healthz
  rate: 10
  timeout: 2s
- name: shop/frontend
  service: shop/frontend:80
  protocol: http
  url: http://198.18.0.1:30080/
  headers:
    Host: shop.lab.invalid
  rate: 10
  timeout: 2s
- name: shop/redis
  service: shop/redis:6379
  protocol: tcp
  rate: 10
  timeout: 2s
- name: shop/redis-headless
  service: shop/redis-headless
  protocol: none
- name: shop/rpc
  service: shop/rpc:2379
  protocol: grpc
  connections: fresh
  rate: 10
  timeout: 2s
baseline: 10s
steps:
- drain:
    nodes:
      covering: true
    on_trouble: continue
    timeout: 5m
    blocked_timeout: 30s
    delete_emptydir_data: true
recovery:
  settle: 5s
  timeout: 5m
abort:
  gap: 1m
safety:
  cluster_uid: 86a48bfe-fd56-402c-8d7b-bbf187075ec0
  max_nodes: 1
