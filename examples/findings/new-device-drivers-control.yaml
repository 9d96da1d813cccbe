format: 2
name: new-device-drivers-control
description: The same as new-device-drivers, but the driver keeps its name.
target: kube@1.37.2
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  class: {apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {}}
  slice:
    apiVersion: resource.k8s.io/v1
    kind: ResourceSlice
    spec:
      driver: "gpu.example.com"
      nodeName: node-a
      pool: {name: node-a, generation: 1, resourceSliceCount: 1}
      devices: [{name: gpu-0, bindingConditions: [Attached], bindingFailureConditions: [Failed]}]
  claim:
    apiVersion: resource.k8s.io/v1
    kind: ResourceClaim
    spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
  job:
    kind: Pod
    spec: {resourceClaims: [{name: gpu, resourceClaimName: "claim-{round}"}], containers: [{name: main, image: pause}]}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause}]}}
scheduler_config:
  profiles:
    - pluginConfig: [{name: DynamicResources, args: {bindingTimeout: 1s}}]
setup:
  - {op: create, name: node-a, template: node}
  - {op: create, name: gpu, template: class}
round:
  - {op: create, name: "slice-{round}", template: slice}
  - {op: create, name: "claim-{round}", template: claim}
  - {op: create, name: job, template: job}
  - {op: await, name: job, stage: attempted, hazard: true}
  - {op: delete, name: job}
  - {op: create, name: bystander, template: pod}
