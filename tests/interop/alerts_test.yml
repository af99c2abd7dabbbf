# For `promtool test rules`: one agent is down, and one link between two others; and a broker.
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

  - interval: 1m
    input_series:
      - {series: 'meshfit_mqtt_up{instance="north", broker="hub:1883"}', values: 1 1 0x8}
      - {series: 'meshfit_mqtt_predictions_total{instance="north", outcome="published"}', values: 0+5x10}
      - {series: 'meshfit_mqtt_predictions_total{instance="north", outcome="refused"}', values: 0+1x10}
      - {series: 'meshfit_mqtt_last_gap_timestamp_seconds{instance="north"}', values: 0 0 0 0 240x70}
    alert_rule_test:
      - {eval_time: 3m, alertname: MeshfitBrokerGap, exp_alerts: []}
      - eval_time: 5m
        alertname: MeshfitBrokerGap
        exp_alerts:
          - exp_labels: {severity: critical, instance: north}
            exp_annotations: {summary: The broker of north has lost readings. Its status says when.}
      - {eval_time: 65m, alertname: MeshfitBrokerGap, exp_alerts: []}
      - {eval_time: 3m, alertname: MeshfitBrokerDown, exp_alerts: []}
      - eval_time: 5m
        alertname: MeshfitBrokerDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: north, broker: "hub:1883"}
            exp_annotations: {summary: "north has lost the MQTT broker hub:1883."}
      - eval_time: 5m
        alertname: MeshfitPredictionsLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: north, outcome: refused}
            exp_annotations: {summary: MQTT predictions of north are refused.}

  - interval: 1m
    input_series:
      - {series: 'meshfit_health{instance="north", health="ok"}', values: 1 1 0x8}
      - {series: 'meshfit_health{instance="north", health="frozen"}', values: 0 0 1x8}
      - series: 'meshfit_fleet_incident_start_time_seconds{agent="north", series="pump", health="frozen", column="flow"}'
        values: _ _ 60x8
    alert_rule_test:
      - {eval_time: 1m, alertname: MeshfitIncident, exp_alerts: []}
      - eval_time: 3m
        alertname: MeshfitIncident
        exp_alerts:
          - exp_labels: {severity: warning, agent: north, series: pump, health: frozen, column: flow}
            exp_annotations:
              summary: north (pump) is frozen in flow, since 1970-01-01 00:01:00 +0000 UTC.
      - {eval_time: 3m, alertname: MeshfitSensorUnwell, exp_alerts: []}
      - eval_time: 8m
        alertname: MeshfitSensorUnwell
        exp_alerts:
          - exp_labels: {severity: warning, instance: north, health: frozen}
            exp_annotations: {summary: A sensor of north is frozen. Its status says why.}

  - interval: 1m
    input_series:
      - {series: 'meshfit_stalled_rows{instance="north", column="dust", reason="no_history"}', values: _ _ 40 80}
    alert_rule_test:
      - {eval_time: 1m, alertname: MeshfitNotLearning, exp_alerts: []}
      - eval_time: 3m
        alertname: MeshfitNotLearning
        exp_alerts:
          - exp_labels: {severity: warning, instance: north, column: dust, reason: no_history}
            exp_annotations: {summary: "north receives rows and learns none: dust no_history."}
