format: 2
name: quota-in-new-namespace-control
description: The same as quota-in-new-namespace, but the quota is in a namespace that stays.
target: volcano@1.14.1
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  quota: {kind: ResourceQuota, spec: {hard: {pods: "100"}}}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: "default/quota-{round}", template: quota}
  - {op: settle}
  - {op: create, name: bystander, template: pod}
