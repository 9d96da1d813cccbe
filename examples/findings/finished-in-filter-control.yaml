format: 2
name: finished-in-filter-control
description: The same as finished-in-filter, but the pod fails after it is bound.
target: kube@1.37.2
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  failed:
    kind: Pod
    spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}
    status: {phase: Failed}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: hold, name: pod-a, stage: filter}
  - {op: create, name: pod-a, template: pod}
  - {op: await, name: pod-a, stage: filter}
  - {op: release, name: pod-a, stage: filter}
  - {op: settle}
  - {op: update, name: pod-a, template: failed}
