format: 2
name: drained-node
description: A node is deleted right after its pods.
target: yunikorn@1.9.0
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
round:
  - {op: create, name: "node-{round}", template: node}
  - {op: create, name: pod-a, template: pod}
  - {op: create, name: pod-b, template: pod}
  - {op: settle}
  - {op: delete, name: pod-a, nowait: true}
  - {op: delete, name: pod-b, nowait: true}
  - {op: delete, name: "node-{round}", kind: Node}
