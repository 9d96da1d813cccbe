format: 1
processes:
  volcano:
    module: volcano.sh/volcano
    package: cmd/scheduler
    args:
      - --kubeconfig=$(KUBECONFIG)
      - --leader-elect=false
      - --listen-address=127.0.0.1:$(WEB_PORT)
      - --enable-metrics
      - --enable-pprof
      - --cache-dump-dir=$(FOLDER)
    env:
      DEBUG_SOCKET_DIR: $(FOLDER)  # by default it takes over a socket in a shared folder
    metrics: $(WEB_PORT)
    pprof: $(WEB_PORT)
    ready: volcano_e2e_scheduling_latency_milliseconds_count
crds:
  - config/crd/volcano/bases/scheduling.*.yaml
  - config/crd/volcano/bases/nodeinfo.*.yaml
  - config/crd/volcano/bases/topology.*.yaml
setup:  # Volcano's controller would open them
  - {kind: Queue, metadata: {name: root}, spec: {weight: 1, reclaimable: false}, status: {state: Open}}
  - {kind: Queue, metadata: {name: default}, spec: {weight: 1, parent: root}, status: {state: Open}}
pods:
  patch:
    metadata: {annotations: {scheduling.k8s.io/group-name: $(GROUP)}}
    spec: {schedulerName: volcano}
  group:
    apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    spec: {minMember: $(GROUP_SIZE), queue: default, priorityClassName: $(PRIORITY_CLASS)}
charged:
  cpu: volcano_queue_allocated_milli_cpu
  memory: volcano_queue_allocated_memory_bytes
notes:
  - Every pod is given to Volcano, with a PodGroup in one queue. Only its scheduler runs.
