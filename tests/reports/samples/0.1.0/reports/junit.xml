<?xml version="1.0" encoding="utf-8"?>
<testsuites name="schedleak" tests="3" failures="1" errors="0" skipped="0">
  <testsuite name="schedleak" tests="3" failures="1" errors="0" skipped="0">
    <testcase classname="schedleak" name="terminating-pods on reference" time="0.031">
      <failure type="leak" message="terminating-pods on reference leaks 1.01 KiB/pod, held by scheduler.queue.in_flight.events; it is new tonight, and the last good night was 2026-12-26-085545-1f41 (commit 1111111).">terminating-pods on reference leaks 1.01 KiB/pod, held by scheduler.queue.in_flight.events; it is new tonight, and the last good night was 2026-12-26-085545-1f41 (commit 1111111).</failure>
      <system-out>leak, 1.01 KiB/pod</system-out>
    </testcase>
    <testcase classname="schedleak" name="steady-churn[nodes=5] on reference" time="0.035">
      <system-out>clean, under 5.16 B/pod</system-out>
    </testcase>
    <testcase classname="schedleak" name="steady-churn[nodes=10] on reference" time="0.029">
      <system-out>clean, under 5.12 B/pod</system-out>
    </testcase>
  </testsuite>
</testsuites>
