version: 1
name: estate-upgrade
hypothesis: No service drops a request while the pool is upgraded.
targets:
- name: shop
  service: shop/frontend
  url: http://198.18.0.1:30080/
  headers:
    Host: shop.lab.invalid
  rate: 50
- name: search
  service: search/search
  rate: 20
- name: reports
  service: reports/reports
  rate: 20
- name: ledger
  service: payments/ledger
  rate: 20
baseline: 3s
steps:
- drain:
    nodes:
    - n1
    - n2
    - n3
    delete_emptydir_data: true
    timeout: 45s
recovery:
  settle: 3s
