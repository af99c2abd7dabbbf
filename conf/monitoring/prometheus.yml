# Scrapes a coordinator and three agents on one machine. Put your fleet's HTTP addresses here.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: meshfit
    # After `meshfit keygen`, give Prometheus the monitor-token, which opens no model or rows:
    # authorization:
    #   credentials_file: /etc/prometheus/meshfit-monitor-token
    # Beyond loopback, also:
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/meshfit-ca.pem
    static_configs:
      - targets: ["127.0.0.1:7400"]
        labels: {role: coordinator}
      - targets: ["127.0.0.1:7402", "127.0.0.1:7405", "127.0.0.1:7408"]
        labels: {role: agent}
