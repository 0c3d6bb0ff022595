<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="5" failures="1" errors="0" time="17.255">
  <testsuite name="checkout-drain" tests="5" failures="1" errors="0" time="17.255" skipped="0" timestamp="2026-12-31T13:38:05">
    <properties>
      <property name="verdict" value="fail"/>
    </properties>
    <testcase classname="checkout-drain.checkout" name="no_failed_request in fault 1: drain n1" time="10.921">
      <failure message="checkout, drain n1. Failed requests: 1,124 of 2,184 failed (objective: none fails)">checkout, drain n1. Failed requests: 1,124 of 2,184 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="checkout-drain.checkout" name="max_convergence in fault 1: drain n1" time="10.921"/>
    <testcase classname="checkout-drain" name="the drill ran to its end" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill was conclusive" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill restored the cluster" time="0.000"/>
    <system-out>Draining n1 at 13:38:11 UTC made checkout unavailable for 5.6 s; 1,124 of 1,128 test requests failed; all three replicas were on n1.</system-out>
  </testsuite>
</testsuites>
