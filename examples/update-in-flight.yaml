# A pod is updated while it is being filtered, and node events go by while it binds.
#
#   schedleak compare discard-duplicate-pop --workload examples/update-in-flight.yaml
format: 1
name: update-in-flight
description: A pod is updated in mid-cycle, beside ordinary pods and node updates.
templates:
  node:
    kind: Node
    status:
      capacity: {cpu: "8", memory: 32Gi, pods: "110"}
  web:
    kind: Pod
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: pause
          resources:
            requests: {cpu: 250m, memory: 256Mi}
setup:
  - {op: create, name: node-a, template: node}
  - {op: create, name: node-b, template: node}
round:
  # The hazard: stop the pod in Filter, update it there, and keep it binding while the queue moves on.
  - {op: hold, name: racer, stage: filter}
  - {op: hold, name: racer, stage: bind}
  - {op: create, name: racer, template: web}
  - {op: await, name: racer, stage: filter, hazard: true}
  - {op: update, name: racer, labels: {revision: "2"}}
  - {op: release, name: racer, stage: filter}
  - {op: await, name: racer, stage: bind}
  - {op: settle}
  - {op: release, name: racer, stage: bind}
  # The traffic. The harness deletes the round's pods afterwards.
  - {op: create, name: web-1, template: web, nowait: true}
  - {op: create, name: web-2, template: web, nowait: true}
  - {op: create, name: web-3, template: web, nowait: true}
  - {op: update, name: node-a, kind: Node, labels: {heartbeat: "{round}"}, nowait: true}
  - {op: update, name: node-b, kind: Node, labels: {heartbeat: "{round}"}, nowait: true}
  - {op: wait, seconds: 0.1}
