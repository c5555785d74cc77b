global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: iihum
    # Compose gives the service's name one address for each replica.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 5s
  - job_name: iihum-serve
    dns_sd_configs:
      - names: [serve]
        type: A
        port: 8080
        refresh_interval: 5s
