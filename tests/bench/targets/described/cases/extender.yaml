format: 1
processes:
  extender:
    go: extender
    args: ["127.0.0.1:$(EXTENDER_PORT)", $(TLS_FOLDER)/tls.crt, $(TLS_FOLDER)/tls.key]
  scheduler:
    kube: 1.34.3
    args: [--config=$(FOLDER)/config.json, --secure-port=0]
    files:
      config.json:
        apiVersion: kubescheduler.config.k8s.io/v1
        kind: KubeSchedulerConfiguration
        clientConnection: {kubeconfig: $(KUBECONFIG), qps: 5000, burst: 5000}
        leaderElection: {leaderElect: false}
        extenders:
          - {urlPrefix: "http://127.0.0.1:$(EXTENDER_PORT)", filterVerb: filter, bindVerb: bind, nodeCacheCapable: true}
pods: {}
