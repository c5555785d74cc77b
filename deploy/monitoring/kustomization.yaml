# For a cluster with the Prometheus Operator, and a Grafana that loads dashboards from ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - podmonitor.yaml
  - prometheusrule.yaml

configMapGenerator:
  - name: iihum-dashboard
    files: [iihum.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
