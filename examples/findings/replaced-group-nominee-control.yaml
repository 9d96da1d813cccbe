format: 2
name: replaced-group-nominee-control
description: The same as replaced-group-nominee, but no new pod takes the name of the member.
target: kube-src@1.37.2
feature_gates: {GenericWorkload: true}
templates:
  node: {kind: Node, status: {capacity: {cpu: "4", memory: 32Gi, pods: "110"}}}
  victim:
    kind: Pod
    metadata: {finalizers: [example.com/keep]}
    spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: "3"}}}]}
  group:
    apiVersion: scheduling.k8s.io/v1beta1
    kind: PodGroup
    spec: {priority: 1000, schedulingPolicy: {gang: {minCount: 1}}}
  member:
    kind: Pod
    spec:
      priority: 1000
      schedulingGroup: {podGroupName: "group-{round}"}
      containers: [{name: main, image: pause, resources: {requests: {cpu: "3"}}}]
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: victim, template: victim}
  - {op: await, name: victim, stage: bound}
  - {op: create, name: "group-{round}", template: group}
  - {op: create, name: member, template: member}
  - {op: await, name: member, stage: attempted}
  - {op: settle}
  - {op: hold, name: member, stage: reserve}
  - {op: delete, name: victim, force: true}
  - {op: await, name: member, stage: reserve, hazard: true}
  - {op: delete, name: member}
  - {op: fail, name: member, stage: reserve}
