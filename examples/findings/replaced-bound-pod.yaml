format: 2
name: replaced-bound-pod
description: While the watch is down, a bound pod is replaced by one of the same name.
target: kube@1.37.2
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: pause}]}}
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: "pod-{round}", template: pod}
  - {op: settle}
  - {op: drop-watch}
  - {op: delete, name: "pod-{round}"}
  - {op: create, name: "pod-{round}", template: pod}
  - {op: relist}
