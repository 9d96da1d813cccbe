format: 2
name: drained-local-queue
description: A LocalQueue is drained of its Workload, and then deleted.
target: kueue@0.17.8
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  local-queue: {kind: LocalQueue, spec: {clusterQueue: default}}
  drained: {kind: LocalQueue, spec: {clusterQueue: default, stopPolicy: HoldAndDrain}}
  workload:
    kind: Workload
    spec:
      queueName: "team-{round}"
      podSets:
        - name: main
          count: 1
          template: {spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: "team-{round}", template: local-queue}
  - {op: create, name: "job-{round}", template: workload}
  - {op: until, name: "job-{round}", kind: Workload, condition: Admitted}
  - {op: update, name: "team-{round}", kind: LocalQueue, template: drained}
  - {op: settle}
  - {op: delete, name: "job-{round}", kind: Workload, force: true}
  - {op: settle}
  - {op: create, name: bystander, template: pod}
