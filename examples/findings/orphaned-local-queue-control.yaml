format: 2
name: orphaned-local-queue-control
description: The same as orphaned-local-queue, but its ClusterQueue exists.
target: kueue@0.17.8
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  local-queue: {kind: LocalQueue, spec: {clusterQueue: default}}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: "team-{round}", template: local-queue}
  - {op: settle}
  - {op: create, name: bystander, template: pod}
