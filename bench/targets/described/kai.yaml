format: 1
processes:
  kai:
    module: github.com/kai-scheduler/KAI-scheduler
    package: cmd/scheduler
    args:  # not --enable-profiler, which listens on every interface
      - --listen-address=127.0.0.1:$(WEB_PORT)
      - --plugin-server-port=$(PLUGIN_PORT)
    metrics: $(WEB_PORT)
    pprof: $(WEB_PORT)
    ready: kai_queue_fair_share_cpu_cores
crds:
  - deployments/kai-scheduler/crds/scheduling.run.ai_*.yaml
  - deployments/kai-scheduler/crds/kai.scheduler_topologies.yaml
setup:
  - kind: Queue
    metadata: {name: root}
    spec:
      resources: &unlimited
        cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
        memory: {quota: -1, limit: -1, overQuotaWeight: 1}
        gpu: {quota: -1, limit: -1, overQuotaWeight: 1}
  - {kind: Queue, metadata: {name: default}, spec: {parentQueue: root, resources: *unlimited}}
pods:
  patch:
    metadata: {annotations: {pod-group-name: $(GROUP)}}
    spec: {schedulerName: kai-scheduler}
  group:
    apiVersion: scheduling.run.ai/v2alpha2
    kind: PodGroup
    metadata: {annotations: {schedleak.invalid/group: $(GROUP)}}  # its patches need a map to add to
    spec: {minMember: $(GROUP_SIZE), queue: default, priorityClassName: $(PRIORITY_CLASS)}
  binder: {kind: BindRequest, pod: spec.podName, node: spec.selectedNode}
notes:
  - Every pod is given to KAI, with a PodGroup in one queue. schedleak stands in for its binder.
