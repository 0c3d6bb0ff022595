<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="5" failures="1" errors="0" time="20.662">
  <testsuite name="checkout-drain" tests="5" failures="1" errors="0" time="20.662" skipped="0" timestamp="2026-12-29T05:45:30">
    <properties>
      <property name="verdict" value="fail"/>
    </properties>
    <testcase classname="checkout-drain.checkout" name="no_failed_request in fault 1: drain n1" time="14.010">
      <failure message="checkout, drain n1. Failed requests: 1,501 of 2,802 failed (objective: none fails)">checkout, drain n1. Failed requests: 1,501 of 2,802 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="checkout-drain.checkout" name="max_convergence in fault 1: drain n1" time="14.010"/>
    <testcase classname="checkout-drain" name="the drill ran to its end" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill was conclusive" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill restored the cluster" time="0.000"/>
    <system-out>Draining n1 at 05:45:36 UTC made checkout unavailable for 7.6 s; 1,501 of 1,519 test requests failed; all three replicas were on n1.</system-out>
  </testsuite>
</testsuites>
