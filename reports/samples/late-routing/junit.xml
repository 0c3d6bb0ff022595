<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="5" failures="1" errors="1" time="31.904">
  <testsuite name="every-node" tests="5" failures="1" errors="1" time="31.904" skipped="0" timestamp="2026-12-30T10:50:00">
    <properties>
      <property name="verdict" value="fail"/>
    </properties>
    <testcase classname="every-node.checkout" name="no_failed_request in fault 1: drain n1" time="26.153">
      <failure message="checkout, drain n1. Failed requests: 367 of 3,723 failed (objective: none fails)">checkout, drain n1. Failed requests: 367 of 3,723 failed (objective: none fails)</failure>
    </testcase>
    <testcase classname="every-node.checkout" name="endpoints_restored in fault 1: drain n1" time="26.153"/>
    <testcase classname="every-node" name="the drill ran to its end" time="0.000">
      <error message="a gap of checkout lasted longer than abort.gap, 20 s">a gap of checkout lasted longer than abort.gap, 20 s</error>
    </testcase>
    <testcase classname="every-node" name="the drill was conclusive" time="0.000"/>
    <testcase classname="every-node" name="the drill restored the cluster" time="0.000"/>
    <system-out>Draining n1 at 10:50:05 UTC made checkout partly unavailable from n2 alone for at least 21.7 s; 367 of 3,256 test requests failed; Node n2 went on sending requests to withdrawn pods for at least 24.7 s, unlike other nodes; the run was stopped early: a gap of checkout lasted longer than abort.gap, 20 s.</system-out>
  </testsuite>
</testsuites>
