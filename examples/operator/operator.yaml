format: 1
processes:
  operator:
    go: .
    args:
      - --metrics-bind-address=127.0.0.1:$(METRICS_PORT)
      - --pprof-bind-address=127.0.0.1:$(PPROF_PORT)
    metrics: $(METRICS_PORT)
    pprof: $(PPROF_PORT)
    ready: controller_runtime_reconcile_total
crds: [backup-crd.yaml]
creates: [ConfigMap]
