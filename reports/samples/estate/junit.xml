<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="24" failures="7" errors="1" time="85.281">
  <testsuite name="estate-upgrade" tests="24" failures="7" errors="1" time="85.281" skipped="7" timestamp="2026-12-29T05:50:59">
    <properties>
      <property name="verdict" value="fail"/>
    </properties>
    <testcase classname="estate-upgrade.shop" name="no_failed_request in fault 1: drain n1" time="13.399">
      <failure message="shop, drain n1. Failed requests: 500 of 670 failed (objective: none fails)">shop, drain n1. Failed requests: 500 of 670 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="estate-upgrade.shop" name="endpoints_restored in fault 1: drain n1" time="13.399"/>
    <testcase classname="estate-upgrade.search" name="no_failed_request in fault 1: drain n1" time="13.399">
      <skipped message="not tested: search, drain n1. Failed requests: 0 of 266 failed (objective: none fails)">not tested: search, drain n1. Failed requests: 0 of 266 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="estate-upgrade.reports" name="no_failed_request in fault 1: drain n1" time="13.399">
      <failure message="reports, drain n1. Failed requests: 23 of 266 failed (objective: none fails)">reports, drain n1. Failed requests: 23 of 266 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="estate-upgrade.reports" name="endpoints_restored in fault 1: drain n1" time="13.399"/>
    <testcase classname="estate-upgrade.ledger" name="no_failed_request in fault 1: drain n1" time="13.399">
      <skipped message="not tested: ledger, drain n1. Failed requests: 0 of 266 failed (objective: none fails)">not tested: ledger, drain n1. Failed requests: 0 of 266 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="estate-upgrade.shop" name="no_failed_request in fault 2: drain n2" time="20.138">
      <failure message="shop, drain n2. Failed requests: 257 of 1,007 failed (objective: none fails)">shop, drain n2. Failed requests: 257 of 1,007 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="estate-upgrade.shop" name="endpoints_restored in fault 2: drain n2" time="20.138"/>
    <testcase classname="estate-upgrade.search" name="no_failed_request in fault 2: drain n2" time="20.138">
      <failure message="search, drain n2. Failed requests: 311 of 403 failed (objective: none fails)">search, drain n2. Failed requests: 311 of 403 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="estate-upgrade.search" name="endpoints_restored in fault 2: drain n2" time="20.138"/>
    <testcase classname="estate-upgrade.reports" name="no_failed_request in fault 2: drain n2" time="20.138">
      <failure message="reports, drain n2. Failed requests: 6 of 403 failed (objective: none fails)">reports, drain n2. Failed requests: 6 of 403 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="estate-upgrade.reports" name="endpoints_restored in fault 2: drain n2" time="20.138"/>
    <testcase classname="estate-upgrade.ledger" name="no_failed_request in fault 2: drain n2" time="20.138">
      <skipped message="not tested: ledger, drain n2. Failed requests: 0 of 403 failed (objective: none fails)">not tested: ledger, drain n2. Failed requests: 0 of 403 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="estate-upgrade.shop" name="no_failed_request in fault 3: drain n3" time="45.310">
      <failure message="shop, drain n3. Failed requests: 586 of 2,258 failed (objective: none fails)">shop, drain n3. Failed requests: 586 of 2,258 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="estate-upgrade.shop" name="endpoints_restored in fault 3: drain n3" time="45.310"/>
    <testcase classname="estate-upgrade.search" name="no_failed_request in fault 3: drain n3" time="45.310">
      <skipped message="not tested: search, drain n3. Failed requests: 0 of 903 failed (objective: none fails)">not tested: search, drain n3. Failed requests: 0 of 903 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="estate-upgrade.reports" name="no_failed_request in fault 3: drain n3" time="45.310">
      <failure message="reports, drain n3. Failed requests: 18 of 903 failed (objective: none fails)">reports, drain n3. Failed requests: 18 of 903 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="estate-upgrade.reports" name="endpoints_restored in fault 3: drain n3" time="45.310"/>
    <testcase classname="estate-upgrade.ledger" name="no_failed_request in fault 3: drain n3" time="45.310">
      <skipped message="not tested: ledger, drain n3. Failed requests: 0 of 903 failed (objective: none fails)">not tested: ledger, drain n3. Failed requests: 0 of 903 failed (objective: none fails)</skipped>
    </testcase>
    <testcase classname="estate-upgrade.ledger" name="endpoints_restored in fault 3: drain n3" time="45.310">
      <skipped message="not tested: ledger, drain n3. Endpoint recovery: the fault was undone first (objective: 2 ready again)">not tested: ledger, drain n3. Endpoint recovery: the fault was undone first (objective: 2 ready again)</skipped>
    </testcase>
    <testcase classname="estate-upgrade" name="ledger" time="0.000">
      <skipped message="not tested: no fault was seen to touch it">not tested: no fault was seen to touch it</skipped>
    </testcase>
    <testcase classname="estate-upgrade" name="the drill ran to its end" time="0.000">
      <error message="step 1 (drain) stayed blocked: after 45 s, payments/ledger-658f78495c-lgw9r, payments/ledger-658f78495c-n5l4k still waited for budget payments/ledger (The disruption budget ledger needs 2 healthy pods and has 2 currently)">step 1 (drain) stayed blocked: after 45 s, payments/ledger-658f78495c-lgw9r, payments/ledger-658f78495c-n5l4k still waited for budget payments/ledger (The disruption budget ledger needs 2 healthy pods and has 2 currently)</error>
    </testcase>
    <testcase classname="estate-upgrade" name="the drill was conclusive" time="0.000"/>
    <testcase classname="estate-upgrade" name="the drill restored the cluster" time="0.000"/>
    <system-out>Draining n2 at 05:51:17 UTC made search unavailable for 15.6 s, the worst of 8 gaps; 311 of 311 test requests failed in it; its only replica was on n2; ledger was not tested; the drain did not finish, after waiting 44.9 s for budget payments/ledger.</system-out>
  </testsuite>
</testsuites>
