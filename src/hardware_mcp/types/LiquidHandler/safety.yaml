# List the unit's `pipettes` in instance.md. The inventory holds a volume to the pipette, the tip and the well.
hard_limits:
  transfer.volume_ul: &volume {min: 0.1, max: 1000}
  aspirate.volume_ul: *volume
  dispense.volume_ul: *volume
  mix.volume_ul: *volume
  mix.cycles: {min: 1, max: 20}
  transfer.pipette: &pipette {min: 1, max: 4}
  remove.pipette: *pipette
  pick_up_tip.pipette: *pipette
  pick_up_tip.channels: {min: 1, max: 96}

e_stop:
  safe_state: {}
  remote: false
  note: >-
    PyLabRobot has no stop that every robot understands. After a stop, the stroke or move that has begun runs to its
    end, and no further one starts. To interrupt it, use the robot's own stop.
