format: 2
name: cluster-queue-before-workload-control
description: The same as cluster-queue-before-workload, but the Workload goes first.
target: kueue@0.17.8
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  cluster-queue:
    kind: ClusterQueue
    spec:
      namespaceSelector: {}
      resourceGroups:
        - coveredResources: [cpu]
          flavors: [{name: default, resources: [{name: cpu, nominalQuota: "10"}]}]
  local-queue: {kind: LocalQueue, spec: {clusterQueue: team}}
  workload:
    kind: Workload
    spec:
      queueName: team
      podSets:
        - name: main
          count: 1
          template: {spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: team, template: cluster-queue}
  - {op: create, name: team, template: local-queue}
  - {op: create, name: "job-{round}", template: workload}
  - {op: until, name: "job-{round}", kind: Workload, condition: Admitted}
  - {op: delete, name: "job-{round}", kind: Workload, force: true}
  - {op: delete, name: team, kind: ClusterQueue, force: true}
  - {op: create, name: bystander, template: pod}
