# Tighten the volumes to the unit's pipette in instance.md. The inventory holds them to the tip and the well.
hard_limits:
  transfer.volume_ul: &volume {min: 0.1, max: 1000}
  aspirate.volume_ul: *volume
  dispense.volume_ul: *volume
  mix.volume_ul: *volume
  mix.cycles: {min: 1, max: 20}

e_stop:
  safe_state: {}
  remote: false
  note: >-
    PyLabRobot has no stop that every robot understands. After a stop, the stroke or move that has begun runs to its
    end, and no further one starts. To interrupt it, use the robot's own stop.
