format: 1
processes:
  kueue:
    module: sigs.k8s.io/kueue
    package: cmd/kueue
    args:
      - --config=$(FOLDER)/config.json
      - --feature-gates=VisibilityOnDemand=false  # its server uses a fixed folder
    files:
      config.json:
        apiVersion: config.kueue.x-k8s.io/v1beta2
        kind: Configuration
        namespace: kueue-system
        health: {healthProbeBindAddress: "127.0.0.1:$(HEALTH_PORT)"}
        metrics: {bindAddress: "127.0.0.1:$(METRICS_PORT)", enableClusterQueueResources: true}
        fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
        pprofBindAddress: 127.0.0.1:$(PPROF_PORT)
        webhook: {host: 127.0.0.1, port: $(WEBHOOK_PORT), certDir: $(TLS_FOLDER)}
        leaderElection: {leaderElect: $(STANDBY), resourceName: kueue, resourceNamespace: kueue-system}
        clientConnection: {qps: 5000, burst: 5000}
        integrations: {frameworks: [batch/job]}
    metrics: $(METRICS_PORT)
    metrics_tls: true
    pprof: $(PPROF_PORT)
    ready: kueue_cluster_queue_status
crds: [config/components/crd/bases/*.yaml]
storage_versions_only: true
crd_patch:  # Kueue does not start until it has put its certificate here. With one version, nothing converts
  spec:
    conversion:
      strategy: Webhook
      webhook:
        conversionReviewVersions: [v1]
        clientConfig: {service: {name: kueue-webhook-service, namespace: kueue-system}}
setup:
  - {kind: Secret, metadata: {name: kueue-webhook-server-cert, namespace: kueue-system}}
  - {kind: ResourceFlavor, metadata: {name: default}}
  - kind: ClusterQueue
    metadata: {name: default}
    spec:
      namespaceSelector: {}
      resourceGroups:
        - coveredResources: [cpu, memory]
          flavors:
            - {name: default, resources: [{name: cpu, nominalQuota: 100k}, {name: memory, nominalQuota: 1Pi}]}
pods:
  namespace:
    default: {kind: LocalQueue, spec: {clusterQueue: default}}
  group:
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    spec:
      queueName: default
      priority: $(PRIORITY)
      podSets: [{name: main, count: $(GROUP_SIZE), template: {spec: $(POD_SPEC)}}]
  binder: {kind: Workload, condition: Admitted, refusal: QuotaReserved}
charged:
  pods: kueue_reserving_active_workloads
lease: kueue-system/kueue
notes:
  - Every pod has a Workload in one queue, and counts as bound once that is admitted.
  - Unless the workload changes it, the queue has room for every pod that a node could take.
