apiVersion: 1
providers:
  - name: iihum
    type: file
    options:
      path: /etc/grafana/dashboards
