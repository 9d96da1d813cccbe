format: 2
name: replaced-device-claim-control
description: The same as replaced-device-claim, but the watch stays up.
target: kube-src@1.37.2
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  first:
    apiVersion: resource.k8s.io/v1
    kind: ResourceClaim
    spec: &one-gpu {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
    status:
      allocation: {devices: {results: [{request: gpu, driver: gpu.example.com, pool: node-a, device: "first-{round}"}]}}
  second:
    apiVersion: resource.k8s.io/v1
    kind: ResourceClaim
    spec: *one-gpu
    status:
      allocation: {devices: {results: [{request: gpu, driver: gpu.example.com, pool: node-a, device: "second-{round}"}]}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause}]}}
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: "claim-{round}", template: first}
  - {op: create, name: bystander, template: pod}
  - {op: settle}
  - {op: delete, name: "claim-{round}", kind: ResourceClaim}
  - {op: create, name: "claim-{round}", template: second}
