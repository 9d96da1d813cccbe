apiVersion: example.com/v1
kind: Dataset
metadata: {name: street-scenes}
spec: {gibibytes: 800}
---
apiVersion: v1
kind: Pod
metadata:
  name: fine-tune
  labels: {example.com/dataset: street-scenes}
spec:
  containers:
    - {name: main, image: example.com/trainer:v1, resources: {requests: {cpu: 500m}}}
