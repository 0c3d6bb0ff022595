<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="5" failures="0" errors="0" time="19.603">
  <testsuite name="checkout-drain" tests="5" failures="0" errors="0" time="19.603" skipped="0" timestamp="2026-12-29T05:46:05">
    <properties>
      <property name="verdict" value="pass"/>
    </properties>
    <testcase classname="checkout-drain.checkout" name="no_failed_request in fault 1: drain n1" time="13.005"/>
    <testcase classname="checkout-drain.checkout" name="max_convergence in fault 1: drain n1" time="13.005"/>
    <testcase classname="checkout-drain" name="the drill ran to its end" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill was conclusive" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill restored the cluster" time="0.000"/>
    <system-out>Draining n1 at 05:46:10 UTC dropped none of 2,601 test requests to checkout; endpoints were back at full strength after 8 s.</system-out>
  </testsuite>
</testsuites>
