groups:
  - name: meshfit
    rules:
      - alert: MeshfitCoordinatorDown
        expr: up{job="meshfit", role="coordinator"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The coordinator does not answer. Agents go on learning, but nothing watches them.

      - alert: MeshfitAgentDown
        expr: meshfit_fleet_agent_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} is down or refused. `meshfit status` gives the cause."

      - alert: MeshfitLinkDown
        # A link to an agent that is down is that agent's alert.
        expr: >
          meshfit_fleet_link_up == 0 unless on (instance, peer)
          label_replace(meshfit_fleet_agent_up == 0, "peer", "$1", "agent", "(.*)")
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} cannot gossip with {{ $labels.peer }}."

      - alert: MeshfitDiverged
        expr: meshfit_fleet_diverged == 1
        labels: {severity: critical}
        annotations:
          summary: learning.step is too large. `meshfit status` gives one that works.

      - alert: MeshfitNotConverged
        expr: meshfit_fleet_converged == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The fleet has not converged for 15 minutes. `meshfit status` gives the reason.

      - alert: MeshfitDrift
        expr: meshfit_fleet_agent_drift == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A sensor of {{ $labels.agent }} has changed, and has stayed so."

      - alert: MeshfitSensorSilent
        expr: >
          meshfit_fleet_agent_rows > 0 and
          meshfit_fleet_agent_rows == meshfit_fleet_agent_rows offset 3h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has accepted no rows for three hours."

      - alert: MeshfitNotLearning
        expr: meshfit_stalled_rows > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} receives rows and learns none: {{ $labels.column }} {{ $labels.reason }}."

      - alert: MeshfitBrokerDown
        expr: meshfit_mqtt_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost the MQTT broker {{ $labels.broker }}."

      - alert: MeshfitBrokerFlapping
        expr: increase(meshfit_mqtt_connections_total[10m]) > 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reconnects to its broker often. Is its client id shared?"

      - alert: MeshfitBrokerGap
        expr: time() - (meshfit_mqtt_last_gap_timestamp_seconds > 0) < 3600
        labels: {severity: critical}
        annotations:
          summary: "The broker of {{ $labels.instance }} has lost readings. Its status says when."

      - alert: MeshfitPredictionsLost
        expr: increase(meshfit_mqtt_predictions_total{outcome!="published"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "MQTT predictions of {{ $labels.instance }} are {{ $labels.outcome }}."

      - alert: MeshfitSensorUnwell
        expr: meshfit_health{health!="ok"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A sensor of {{ $labels.instance }} is {{ $labels.health }}. Its status says why."

      - alert: MeshfitIncident
        expr: meshfit_fleet_incident_start_time_seconds
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.agent }}{{ with $labels.series }} ({{ . }}){{ end }} is {{ $labels.health }}
            in {{ $labels.column }}, since {{ $value | humanizeTimestamp }}.

      - alert: MeshfitStorageFailing
        expr: meshfit_storage_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its state. Is its disk full?"

      - alert: MeshfitLogFilling
        expr: meshfit_log_bytes > 0.8 * meshfit_log_limit_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near storage.max_log_bytes, where it refuses rows."

      - alert: MeshfitRowsRejected
        expr: >
          sum without (outcome) (rate(meshfit_ingested_rows_total{outcome="rejected"}[15m])) >
          0.1 * sum without (outcome) (rate(meshfit_ingested_rows_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects over a tenth of its rows. Its status says why."
