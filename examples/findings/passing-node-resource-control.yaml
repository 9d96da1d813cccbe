format: 2
name: passing-node-resource-control
description: The same as passing-node-resource, but the resource keeps its name.
target: volcano@1.14.1
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  spot: {kind: Node, status: {capacity: {cpu: "0", pods: "0", "example.com/widget": "2"}}}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: "spot-{round}", template: spot}
  - {op: create, name: bystander, template: pod}
