format: 2
name: replaced-bound-pod-control
description: The same as replaced-bound-pod, but the watch stays up.
target: kube@1.37.2
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: pause}]}}
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: "pod-{round}", template: pod}
  - {op: settle}
  - {op: delete, name: "pod-{round}"}
  - {op: create, name: "pod-{round}", template: pod}
