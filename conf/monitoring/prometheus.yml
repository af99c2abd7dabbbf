# Scrapes a coordinator and three agents on one machine. Put your fleet's HTTP addresses here.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: meshfit
    # With security.token_file, give Prometheus the read-only token:
    # authorization:
    #   credentials_file: /etc/prometheus/meshfit-read-token
    # With security.https:
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/meshfit-ca.pem
    static_configs:
      - targets: ["127.0.0.1:7400"]
        labels: {role: coordinator}
      - targets: ["127.0.0.1:7402", "127.0.0.1:7405", "127.0.0.1:7408"]
        labels: {role: agent}
