format: 2
name: deleted-group-member
description: A PodGroup and its one member are deleted while the member is in Filter.
target: kube@1.37.2
feature_gates: {GenericWorkload: true}
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  group: {apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, spec: {schedulingPolicy: {basic: {}}}}
  member: {kind: Pod, spec: {schedulingGroup: {podGroupName: "group-{round}"}, containers: [{name: main, image: pause}]}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause}]}}
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: "group-{round}", template: group}
  - {op: hold, name: member, stage: filter}
  - {op: create, name: member, template: member}
  - {op: await, name: member, stage: filter, hazard: true}
  - {op: delete, name: member}
  - {op: delete, name: "group-{round}", kind: PodGroup, force: true}  # as its controller would, now that it has no pods
  - {op: release, name: member, stage: filter}
  - {op: create, name: bystander, template: pod}
