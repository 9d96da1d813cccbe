format: 2
name: deleted-pod-group-control
description: The same as deleted-pod-group, but the PodGroup stays, so both members are bound.
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause}]}}
  group: {apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, spec: {minMember: 2}}
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: "gang-{round}", template: group}
  - {op: hold, name: late, stage: filter}
  - {op: create, name: late, template: pod, labels: {scheduling.x-k8s.io/pod-group: "gang-{round}"}}
  - {op: await, name: late, stage: attempted}
  - {op: create, name: waiter, template: pod, labels: {scheduling.x-k8s.io/pod-group: "gang-{round}"}}
  - {op: await, name: late, stage: filter, hazard: true}
  - {op: settle}
  - {op: release, name: late, stage: filter}
  - {op: settle}
  - {op: create, name: bystander, template: pod}
