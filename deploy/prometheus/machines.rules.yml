# Every replica reports the same sensors, so each rule takes the max by sensor.
groups:
  - name: rotorwatch-machines
    rules:
      # Keep the last level while no replica can read Redis, so that an outage does not resolve the alerts.
      - record: sensor:rotorwatch_unacknowledged_level:max
        expr: |
          max by (sensor) (rotorwatch_sensor_alarm_level * (1 - rotorwatch_sensor_acknowledged))
            or (sensor:rotorwatch_unacknowledged_level:max unless on () rotorwatch_stream_lost_total)

      # The three level alerts need no `for`: the service already debounces levels over several captures.
      - alert: MachineInDanger
        expr: sensor:rotorwatch_unacknowledged_level:max >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} is at level danger. See its console page for the reason."

      - alert: MachineInAlarm
        expr: sensor:rotorwatch_unacknowledged_level:max >= 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} is at level alarm or higher. See its console page for the reason."

      - alert: MachineOnWatch
        expr: sensor:rotorwatch_unacknowledged_level:max >= 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.sensor }} is at level watch or higher. See its console page for the reason."

      - alert: MachineUnfamiliar
        expr: avg_over_time((max by (sensor) (rotorwatch_sensor_unfamiliar))[30m:1m]) > 0.5
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.sensor }} sends signals unlike its models' training data. Inspect the machine, then train the models on them."

      - alert: SensorSilent
        expr: max by (sensor) (rotorwatch_sensor_silent) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} has stopped sending captures."

      - alert: SensorSignalBad
        expr: max by (sensor) (rotorwatch_sensor_signal{signal!~"ok|machine_off"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} sends a flat, clipped or ski-slope signal. Check its cable, mounting and input range."
