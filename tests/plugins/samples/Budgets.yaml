apiVersion: example.com/v1
kind: Budget
metadata: {name: research}
spec: {pods: 50}
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  labels: {example.com/budget: research}
spec:
  containers:
    - {name: main, image: example.com/trainer:v1, resources: {requests: {cpu: 500m}}}
