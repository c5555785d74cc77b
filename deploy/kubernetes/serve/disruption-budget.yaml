apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: iihum-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: iihum-serve
