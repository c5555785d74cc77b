# Each job is named NAMESPACE/NAME. Pods that are not ready are scraped too, which shows their recovery.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: iihum
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: iihum
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: iihum-serve
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: iihum-serve
  podMetricsEndpoints:
    - port: http
      interval: 15s
