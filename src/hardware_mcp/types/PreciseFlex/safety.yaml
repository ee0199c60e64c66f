# The most that any PreciseFlex 400 without a rail reaches. Tighten them to the cell in instance.md.
hard_limits:
  move_to.x_mm: {min: -755, max: 755}
  move_to.y_mm: {min: -755, max: 755}
  move_to.z_mm: {min: 0, max: 1160}
  move_to.yaw_deg: {min: -180, max: 180}
  speed_percent: {min: 1, max: 100}

e_stop:
  safe_state: {}
  timeout_ms: 10000
  note: >-
    A stop halts the arm where it is. The motors stay on and the fingers keep their grip. The controller reads no
    command while it homes, changes its elbow or moves its fingers,
    so those end first. Only the wired stop cuts the power.
