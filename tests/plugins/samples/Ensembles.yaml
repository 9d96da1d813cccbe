apiVersion: example.com/v1
kind: Ensemble
metadata: {name: forecast}
spec: {size: 3, timeoutSeconds: 120}
---
apiVersion: batch/v1
kind: Job
metadata: {name: forecast-run}
spec:
  parallelism: 3
  template:
    metadata:
      labels: {example.com/ensemble: forecast}
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: example.com/forecast:v3, resources: {requests: {cpu: 500m}}}
