apiVersion: v1
kind: Node
metadata:
  name: small
  labels: {topology.kubernetes.io/zone: a, driver: "1.10", spot: "yes"}
status:
  capacity: {cpu: "2", memory: 8Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: large
  labels: {topology.kubernetes.io/zone: b, driver: "1.1"}
status:
  capacity: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: "7"
spec:
  nodeSelector: {driver: "1.10", spot: "yes"}
  containers:
    - name: main
      image: example.invalid/app:1
      resources:
        requests: {cpu: "0.5", memory: "1e9"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: example.invalid/app:1
          resources:
            limits: {cpu: "3"}
