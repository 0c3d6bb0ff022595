<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="54" failures="15" errors="0" time="89.290">
  <testsuite name="rehearsal" tests="54" failures="15" errors="0" time="89.290" skipped="15" timestamp="2026-12-29T23:49:23">
    <properties>
      <property name="verdict" value="fail"/>
    </properties>
    <testcase classname="rehearsal.ingress/traefik" name="max_gap in fault 1: drain n1" time="11.742">
      <skipped message="not tested: ingress/traefik, drain n1. Longest gap: no gap (objective: at most 0 ms)">not tested: ingress/traefik, drain n1. Longest gap: no gap (objective: at most 0 ms)</skipped>
    </testcase>
    <testcase classname="rehearsal.kube-system/kube-dns" name="max_gap in fault 1: drain n1" time="11.742">
      <skipped message="not tested: kube-system/kube-dns, drain n1. Longest gap: no gap (objective: at most 0 ms)">not tested: kube-system/kube-dns, drain n1. Longest gap: no gap (objective: at most 0 ms)</skipped>
    </testcase>
    <testcase classname="rehearsal.payments/ledger" name="no_failed_request in fault 1: drain n1" time="11.742">
      <skipped message="not tested: payments/ledger, drain n1. Failed requests: 0 of 117 failed (objective: none fails)">not tested: payments/ledger, drain n1. Failed requests: 0 of 117 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="rehearsal.reports/reports" name="max_gap in fault 1: drain n1" time="11.742"/>
    <testcase classname="rehearsal.reports/reports" name="endpoints_restored in fault 1: drain n1" time="11.742"/>
    <testcase classname="rehearsal.search/search" name="no_failed_request in fault 1: drain n1" time="11.742">
      <skipped message="not tested: search/search, drain n1. Failed requests: 0 of 117 failed (objective: none fails)">not tested: search/search, drain n1. Failed requests: 0 of 117 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="rehearsal.shop/backend" name="no_failed_request in fault 1: drain n1" time="11.742">
      <failure message="shop/backend, drain n1. Failed requests: 54 of 117 failed (objective: none fails)">shop/backend, drain n1. Failed requests: 54 of 117 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/backend" name="endpoints_restored in fault 1: drain n1" time="11.742"/>
    <testcase classname="rehearsal.shop/frontend" name="no_failed_request in fault 1: drain n1" time="11.742">
      <failure message="shop/frontend, drain n1. Failed requests: 54 of 117 failed (objective: none fails)">shop/frontend, drain n1. Failed requests: 54 of 117 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/frontend" name="endpoints_restored in fault 1: drain n1" time="11.742"/>
    <testcase classname="rehearsal.shop/redis" name="no_failed_request in fault 1: drain n1" time="11.742">
      <failure message="shop/redis, drain n1. Failed requests: 64 of 117 failed (objective: none fails)">shop/redis, drain n1. Failed requests: 64 of 117 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/redis" name="endpoints_restored in fault 1: drain n1" time="11.742"/>
    <testcase classname="rehearsal.shop/redis-headless" name="max_gap in fault 1: drain n1" time="11.742">
      <failure message="shop/redis-headless, drain n1. Longest gap: 4.3 s (objective: at most 0 ms)">shop/redis-headless, drain n1. Longest gap: 4.3 s (objective: at most 0 ms)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/redis-headless" name="endpoints_restored in fault 1: drain n1" time="11.742"/>
    <testcase classname="rehearsal.shop/rpc" name="no_failed_request in fault 1: drain n1" time="11.742">
      <skipped message="not tested: shop/rpc, drain n1. Failed requests: 0 of 117 failed (objective: none fails)">not tested: shop/rpc, drain n1. Failed requests: 0 of 117 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="rehearsal.ingress/traefik" name="max_gap in fault 2: drain n2" time="16.886">
      <skipped message="not tested: ingress/traefik, drain n2. Longest gap: no gap (objective: at most 0 ms)">not tested: ingress/traefik, drain n2. Longest gap: no gap (objective: at most 0 ms)</skipped>
    </testcase>
    <testcase classname="rehearsal.kube-system/kube-dns" name="max_gap in fault 2: drain n2" time="16.886">
      <failure message="kube-system/kube-dns, drain n2. Longest gap: 5.3 s (objective: at most 0 ms)">kube-system/kube-dns, drain n2. Longest gap: 5.3 s (objective: at most 0 ms)</failure>
    </testcase>
    <testcase classname="rehearsal.kube-system/kube-dns" name="endpoints_restored in fault 2: drain n2" time="16.886"/>
    <testcase classname="rehearsal.payments/ledger" name="no_failed_request in fault 2: drain n2" time="16.886">
      <skipped message="not tested: payments/ledger, drain n2. Failed requests: 0 of 169 failed (objective: none fails)">not tested: payments/ledger, drain n2. Failed requests: 0 of 169 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="rehearsal.reports/reports" name="max_gap in fault 2: drain n2" time="16.886"/>
    <testcase classname="rehearsal.reports/reports" name="endpoints_restored in fault 2: drain n2" time="16.886"/>
    <testcase classname="rehearsal.search/search" name="no_failed_request in fault 2: drain n2" time="16.886">
      <failure message="search/search, drain n2. Failed requests: 117 of 169 failed (objective: none fails)">search/search, drain n2. Failed requests: 117 of 169 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.search/search" name="endpoints_restored in fault 2: drain n2" time="16.886"/>
    <testcase classname="rehearsal.shop/backend" name="no_failed_request in fault 2: drain n2" time="16.886">
      <failure message="shop/backend, drain n2. Failed requests: 4 of 169 failed (objective: none fails)">shop/backend, drain n2. Failed requests: 4 of 169 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/backend" name="endpoints_restored in fault 2: drain n2" time="16.886"/>
    <testcase classname="rehearsal.shop/frontend" name="no_failed_request in fault 2: drain n2" time="16.886">
      <failure message="shop/frontend, drain n2. Failed requests: 44 of 169 failed (objective: none fails)">shop/frontend, drain n2. Failed requests: 44 of 169 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/frontend" name="endpoints_restored in fault 2: drain n2" time="16.886"/>
    <testcase classname="rehearsal.shop/redis" name="no_failed_request in fault 2: drain n2" time="16.886">
      <skipped message="not tested: shop/redis, drain n2. Failed requests: 0 of 169 failed (objective: none fails)">not tested: shop/redis, drain n2. Failed requests: 0 of 169 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="rehearsal.shop/redis-headless" name="max_gap in fault 2: drain n2" time="16.886">
      <skipped message="not tested: shop/redis-headless, drain n2. Longest gap: no gap (objective: at most 0 ms)">not tested: shop/redis-headless, drain n2. Longest gap: no gap (objective: at most 0 ms)</skipped>
    </testcase>
    <testcase classname="rehearsal.shop/rpc" name="no_failed_request in fault 2: drain n2" time="16.886">
      <failure message="shop/rpc, drain n2. Failed requests: 5 of 169 failed (objective: none fails)">shop/rpc, drain n2. Failed requests: 5 of 169 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/rpc" name="endpoints_restored in fault 2: drain n2" time="16.886"/>
    <testcase classname="rehearsal.ingress/traefik" name="max_gap in fault 3: drain n3" time="47.893">
      <failure message="ingress/traefik, drain n3. Longest gap: 4.4 s (objective: at most 0 ms)">ingress/traefik, drain n3. Longest gap: 4.4 s (objective: at most 0 ms)</failure>
    </testcase>
    <testcase classname="rehearsal.ingress/traefik" name="endpoints_restored in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal.kube-system/kube-dns" name="max_gap in fault 3: drain n3" time="47.893">
      <skipped message="not tested: kube-system/kube-dns, drain n3. Longest gap: no gap (objective: at most 0 ms)">not tested: kube-system/kube-dns, drain n3. Longest gap: no gap (objective: at most 0 ms)</skipped>
    </testcase>
    <testcase classname="rehearsal.payments/ledger" name="no_failed_request in fault 3: drain n3" time="47.893">
      <skipped message="not tested: payments/ledger, drain n3. Failed requests: 0 of 478 failed (objective: none fails)">not tested: payments/ledger, drain n3. Failed requests: 0 of 478 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="rehearsal.payments/ledger" name="endpoints_restored in fault 3: drain n3" time="47.893">
      <skipped message="not tested: payments/ledger, drain n3. Endpoint recovery: the fault was undone first (objective: 2 ready again)">not tested: payments/ledger, drain n3. Endpoint recovery: the fault was undone first (objective: 2 ready again)</skipped>
    </testcase>
    <testcase classname="rehearsal.reports/reports" name="max_gap in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal.reports/reports" name="endpoints_restored in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal.search/search" name="no_failed_request in fault 3: drain n3" time="47.893">
      <skipped message="not tested: search/search, drain n3. Failed requests: 0 of 478 failed (objective: none fails)">not tested: search/search, drain n3. Failed requests: 0 of 478 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="rehearsal.shop/backend" name="no_failed_request in fault 3: drain n3" time="47.893">
      <failure message="shop/backend, drain n3. Failed requests: 7 of 478 failed (objective: none fails)">shop/backend, drain n3. Failed requests: 7 of 478 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/backend" name="endpoints_restored in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal.shop/frontend" name="no_failed_request in fault 3: drain n3" time="47.893">
      <failure message="shop/frontend, drain n3. Failed requests: 63 of 478 failed (objective: none fails)">shop/frontend, drain n3. Failed requests: 63 of 478 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/frontend" name="endpoints_restored in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal.shop/redis" name="no_failed_request in fault 3: drain n3" time="47.893">
      <failure message="shop/redis, drain n3. Failed requests: 62 of 478 failed (objective: none fails)">shop/redis, drain n3. Failed requests: 62 of 478 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/redis" name="endpoints_restored in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal.shop/redis-headless" name="max_gap in fault 3: drain n3" time="47.893">
      <failure message="shop/redis-headless, drain n3. Longest gap: 4.6 s (objective: at most 0 ms)">shop/redis-headless, drain n3. Longest gap: 4.6 s (objective: at most 0 ms)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/redis-headless" name="endpoints_restored in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal.shop/rpc" name="no_failed_request in fault 3: drain n3" time="47.893">
      <failure message="shop/rpc, drain n3. Failed requests: 6 of 478 failed (objective: none fails)">shop/rpc, drain n3. Failed requests: 6 of 478 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="rehearsal.shop/rpc" name="endpoints_restored in fault 3: drain n3" time="47.893"/>
    <testcase classname="rehearsal" name="payments/ledger" time="0.000">
      <skipped message="not tested: budget payments/ledger blocked the drain of n3">not tested: budget payments/ledger blocked the drain of n3</skipped>
    </testcase>
    <testcase classname="rehearsal" name="reports/reports" time="0.000">
      <skipped message="not tested: no readiness probe, so its endpoints cannot show its harm">not tested: no readiness probe, so its endpoints cannot show its harm</skipped>
    </testcase>
    <testcase classname="rehearsal" name="the drill ran to its end" time="0.000"/>
    <testcase classname="rehearsal" name="the drill was conclusive" time="0.000"/>
    <testcase classname="rehearsal" name="the drill restored the cluster" time="0.000"/>
    <system-out>Draining n2 at 23:49:46 UTC made search/search unavailable for 11.7 s, the worst of 16 gaps; 117 of 117 test requests failed in it; its only replica was on n2; payments/ledger and reports/reports were not tested; the drain of n3 did not finish, after waiting 30 s for budget payments/ledger.</system-out>
  </testsuite>
</testsuites>
