<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="5" failures="0" errors="0" time="87.155">
  <testsuite name="lab-node-death" tests="5" failures="0" errors="0" time="87.155" skipped="0" timestamp="2026-12-29T05:47:01">
    <properties>
      <property name="verdict" value="pass"/>
    </properties>
    <testcase classname="lab-node-death.checkout" name="max_gap in fault 1: kill n1" time="62.473"/>
    <testcase classname="lab-node-death.checkout" name="max_convergence in fault 1: kill n1" time="62.473"/>
    <testcase classname="lab-node-death" name="the drill ran to its end" time="0.000"/>
    <testcase classname="lab-node-death" name="the drill was conclusive" time="0.000"/>
    <testcase classname="lab-node-death" name="the drill restored the cluster" time="0.000"/>
    <system-out>Killing n1 at 05:47:11 UTC made checkout partly unavailable for 15.3 s; 539 of 1,529 test requests failed; one of three replicas was on n1; that is within the objectives.</system-out>
  </testsuite>
</testsuites>
