format: 1
name: fork
seeds: 2
budget: 300
memory_mib: 512
tolerance: {peak: 8%, cpu: off}
cases:
  - steady-churn
  - workload: in-flight-events
    name: slow permit
    set: {stage: permit}
    sweep: {permit_delay: [4, 1], event_rate: [10, 20]}
    tolerance: {peak: 20%}
  - workload: recreated-pods
    targets: [reference@1.34, reference@1.33]
    seeds: 1
    known_leak: fixed in 1.34.8
  - workload: delete-allocate-race
    without: [release-late-allocation]
    known_stranding: YUNIKORN-677
