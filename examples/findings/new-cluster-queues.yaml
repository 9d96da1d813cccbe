format: 2
name: new-cluster-queues
description: A ClusterQueue with a new name comes and goes.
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
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: "team-{round}", template: cluster-queue}
  - {op: settle}
  - {op: create, name: bystander, template: pod}
