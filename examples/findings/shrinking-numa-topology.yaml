format: 2
name: shrinking-numa-topology
description: A node's Numatopology loses its only resource.
target: volcano@1.14.1
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  before: {kind: Numatopology, spec: {numares: {cpu: {allocatable: "0-3", capacity: 4}}}}
  after: {kind: Numatopology, spec: {numares: {}}}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: node-1, template: before}
  - {op: settle}
  - {op: update, name: node-1, kind: Numatopology, template: after}
  - {op: create, name: bystander, template: pod}
