# The suite that `schedleak nightly` runs when it is given none: every built-in workload, with all fixes on.
format: 1
name: default
cases:
  - workload: steady-churn
  - workload: in-flight-events
    sweep: {bind_delay: [2, 1, 4, 8]} # the matrix takes the first
  - workload: in-flight-events
    set: {stage: prebind}
  - workload: in-flight-events # pods stay in flight through Permit, so this peak grows with the delay
    set: {stage: permit}
    sweep: {permit_delay: [2, 1, 4, 8]}
  - workload: duplicate-pods
  - workload: preemption-storm
  - workload: cross-profile-gangs
  - workload: delete-allocate-race
  - workload: terminating-pods
  - workload: recreated-pods
  - workload: missed-deletes
  - workload: deleted-preemptors
  - workload: deleted-waiters
  - workload: unfittable-pods
  - workload: failed-applications
  - workload: long-lived-application
