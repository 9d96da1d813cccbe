format: 2
name: new-node-resources
description: A node comes and goes, and offers an extended resource with a new name.
target: yunikorn@1.9.0
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  special: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110", "example.com/widget-{round}": "2"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: "node-{round}", template: special}
  - {op: create, name: bystander, template: pod}
  - {op: settle}
  - {op: delete, name: bystander}
  - {op: settle}  # or the deletion of the node could strand the pod, as in drained-node
