format: 2
name: queue-in-a-cycle
description: A pod is placed in a Queue that is its own parent.
target: volcano@1.14.1
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}}
  queue: {kind: Queue, spec: {weight: 1, parent: team}, status: {state: Open}}
  group: {kind: PodGroup, apiVersion: scheduling.volcano.sh/v1beta1, spec: {minMember: 1, queue: team}}
  member:
    kind: Pod
    metadata: {annotations: {scheduling.k8s.io/group-name: "job-{round}"}}
    spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: team, template: queue}
  - {op: create, name: "job-{round}", template: group}
  - {op: create, name: member, template: member}
  - {op: settle}
  - {op: create, name: bystander, template: pod}
