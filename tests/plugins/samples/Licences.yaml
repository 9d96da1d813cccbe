apiVersion: example.com/v1
kind: LicencePool
metadata: {name: solver, namespace: engineering}
spec: {seats: 25}
---
apiVersion: v1
kind: Pod
metadata:
  name: crash-test
  namespace: engineering
  annotations: {example.com/licence-pool: solver}
spec:
  containers:
    - {name: main, image: example.com/solver:v12, resources: {requests: {cpu: "1", memory: 1Gi}}}
