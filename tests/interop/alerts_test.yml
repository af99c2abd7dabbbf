# For `promtool test rules`: one agent is down, and one link between two others.
rule_files:
  - ../../conf/monitoring/alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'meshfit_fleet_agent_up{agent="a0"}', values: 1x10}
      - {series: 'meshfit_fleet_agent_up{agent="a1"}', values: 1x10}
      - {series: 'meshfit_fleet_agent_up{agent="a2"}', values: 0x10}
      - {series: 'meshfit_fleet_link_up{agent="a0", peer="a1"}', values: 0x10}
      - {series: 'meshfit_fleet_link_up{agent="a0", peer="a2"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: MeshfitAgentDown, exp_alerts: []}
      - eval_time: 6m
        alertname: MeshfitAgentDown
        exp_alerts:
          - exp_labels: {severity: critical, agent: a2}
            exp_annotations:
              summary: a2 is down or refused. `meshfit status` gives the cause.
      - eval_time: 6m
        alertname: MeshfitLinkDown
        exp_alerts:
          - exp_labels: {severity: warning, agent: a0, peer: a1}
            exp_annotations: {summary: a0 cannot gossip with a1.}
