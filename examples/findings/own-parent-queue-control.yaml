format: 2
name: own-parent-queue-control
description: The same as own-parent-queue, but the parent is the root.
target: kai@0.15.2
templates:
  node: {kind: Node, status: {capacity: {cpu: "8", memory: 32Gi, pods: "110"}}}
  queue:
    kind: Queue
    spec:
      parentQueue: root
      resources:
        cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
        memory: {quota: -1, limit: -1, overQuotaWeight: 1}
  group:
    kind: PodGroup
    apiVersion: scheduling.run.ai/v2alpha2
    metadata: {annotations: {example.com/team: team}}  # KAI's patches need a map to add to
    spec: {minMember: 1, queue: team}
  member:
    kind: Pod
    metadata: {annotations: {pod-group-name: "job-{round}"}}
    spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]}
setup:
  - {op: create, name: node-1, template: node}
round:
  - {op: create, name: team, template: queue}
  - {op: create, name: "job-{round}", template: group}
  - {op: create, name: member, template: member}
