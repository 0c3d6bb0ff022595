<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" tests="5" failures="0" errors="0" time="17.365">
  <testsuite name="checkout-drain" tests="5" failures="0" errors="0" time="17.365" skipped="0" timestamp="2026-12-31T13:38:43">
    <properties>
      <property name="verdict" value="pass"/>
    </properties>
    <testcase classname="checkout-drain.checkout" name="no_failed_request in fault 1: drain n1" time="10.985"/>
    <testcase classname="checkout-drain.checkout" name="max_convergence in fault 1: drain n1" time="10.985"/>
    <testcase classname="checkout-drain" name="the drill ran to its end" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill was conclusive" time="0.000"/>
    <testcase classname="checkout-drain" name="the drill restored the cluster" time="0.000"/>
    <system-out>Draining n1 at 13:38:48 UTC dropped none of 2,197 test requests to checkout; endpoints were back at full strength after 6 s.</system-out>
  </testsuite>
</testsuites>
