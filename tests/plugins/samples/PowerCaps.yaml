apiVersion: example.com/v1
kind: PowerCap
metadata: {name: row-seven}
spec: {watts: 6000}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  replicas: 2
  selector: {matchLabels: {app: inference}}
  template:
    metadata:
      labels: {app: inference, example.com/power-cap: row-seven}
      annotations: {example.com/watts: "700"}
    spec:
      containers:
        - {name: main, image: example.com/inference:v2, resources: {requests: {cpu: 250m}}}
