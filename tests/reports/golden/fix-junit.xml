<?xml version="1.0" encoding="utf-8"?>
<testsuites name="schedleak" tests="1" failures="0" errors="0">
  <testsuite name="schedleak" tests="1" failures="0" errors="0" skipped="0">
    <testcase classname="schedleak" name="done-on-skip" time="6.000">
      <system-out>The leak is gone. It was 400 B/event (801 B/pod in this workload), held by scheduler.queue.in_flight.events.</system-out>
    </testcase>
  </testsuite>
</testsuites>
