# yaml-language-server: $schema=playbook.schema.json
# A drill with every guard on, to copy from. Its addresses are examples, so it has not been run as it stands.
version: 1
name: checkout-monthly
hypothesis: Shoppers do not notice when a random checkout node is drained.
targets:
  - name: checkout
    service: shop/checkout # its endpoints are watched
    url: https://shop.example.com/cart # requests take the shoppers' own way in
    timeout: 2s
    headers:
      Authorization: {env: SHOP_AUTHORIZATION}
    expect: {status: [200], body_contains: Your cart}
control: https://status.example.com/ # while this fails, the fault is in our own network
baseline: {duration: 1m, min_availability: 99.9%}
steps:
  - drain:
      nodes: {hosting: checkout, random: true}
      timeout: 10m
recovery: {settle: 30s, timeout: 10m}
objectives:
  max_gap: 1s
  min_availability: 99.9%
  max_convergence: 2m
  max_p99: 500ms
abort:
  gap: 20s
  error_rate: {above: 5%, over: 15s}
  max_duration: 30m
  alerts: {severity: critical} # a firing one stops the drill, and is named
prometheus:
  url: https://prometheus.example.com
  match: {namespace: shop} # the alerts that the report sets beside a gap
safety:
  # kubectl get namespace kube-system -o jsonpath='{.metadata.uid}'
  cluster_uid: 00000000-0000-0000-0000-000000000000
  max_nodes: 1
  window: {days: [mon, tue, wed, thu], from: "10:00", to: "16:00", timezone: Europe/Berlin, except: [2027-01-01]}
notify:
  url: {env: SLACK_WEBHOOK_URL}
  format: slack
