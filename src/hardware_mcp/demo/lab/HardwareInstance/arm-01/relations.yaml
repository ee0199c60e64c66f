frames:
  # A camera above the cell, looking down.
  vision: {frame: base, x_mm: 400, y_mm: 0, z_mm: 900, roll_deg: 180}

reaches:
  hotel/1:
    pose: {frame: base, x_mm: 560, y_mm: 0, z_mm: 60}
    approach: {frame: tool, x_mm: -140, z_mm: 10}
  hotel/2:
    pose: {frame: base, x_mm: 560, y_mm: 0, z_mm: 100}
    approach: {frame: tool, x_mm: -140, z_mm: 10}
  hotel/3:
    pose: {frame: base, x_mm: 560, y_mm: 0, z_mm: 140}
    approach: {frame: tool, x_mm: -140, z_mm: 10}
  hotel/4:
    pose: {frame: base, x_mm: 560, y_mm: 0, z_mm: 180}
    approach: {frame: tool, x_mm: -140, z_mm: 10}
  hotel/5:
    pose: {frame: base, x_mm: 560, y_mm: 0, z_mm: 220}
    approach: {frame: tool, x_mm: -140, z_mm: 10}
  hotel/6:
    pose: {frame: base, x_mm: 560, y_mm: 0, z_mm: 260}
    approach: {frame: tool, x_mm: -140, z_mm: 10}
  hotel/7:
    pose: {frame: base, x_mm: 560, y_mm: 0, z_mm: 300}
    approach: {frame: tool, x_mm: -140, z_mm: 10}
  peeler-01/nest:
    pose: {frame: base, x_mm: 520, y_mm: 300, z_mm: 120, yaw_deg: 45}
    approach: {frame: tool, z_mm: 80}
  pipettor-01/deck1:
    pose: {frame: base, x_mm: 400, y_mm: 480, z_mm: 80, yaw_deg: 90}
    approach: {frame: tool, z_mm: 80}
  pipettor-01/deck2:
    pose: {frame: base, x_mm: 260, y_mm: 480, z_mm: 80, yaw_deg: 90}
    approach: {frame: tool, z_mm: 80}
  reader-01/tray:
    pose: {frame: base, x_mm: 520, y_mm: -300, z_mm: 100, yaw_deg: -45}
    approach: {frame: tool, z_mm: 80}
  scope-01/stage:
    pose: {frame: base, x_mm: 300, y_mm: -480, z_mm: 160, yaw_deg: -90}
    approach: {frame: tool, z_mm: 80}
  shaker-01/nest:
    pose: {frame: base, x_mm: 560, y_mm: 160, z_mm: 110, yaw_deg: 20}
    approach: {frame: tool, z_mm: 80}
  hotplate-01/top:
    pose: {frame: base, x_mm: 560, y_mm: -160, z_mm: 110, yaw_deg: -20}
    approach: {frame: tool, z_mm: 80}
  doser-01/pan:
    pose: {frame: base, x_mm: 420, y_mm: -420, z_mm: 90, yaw_deg: -60}
    approach: {frame: tool, z_mm: 80}
  hplc-01/tray:
    pose: {frame: base, x_mm: 410, y_mm: -360, z_mm: 240, yaw_deg: -60}
    approach: {frame: tool, z_mm: 80}
  centrifuge-01/bucket1:
    pose: {frame: base, x_mm: 240, y_mm: 330, z_mm: 60, yaw_deg: 60}
    approach: {frame: tool, z_mm: 80}
  centrifuge-01/bucket2:
    pose: {frame: base, x_mm: 380, y_mm: 330, z_mm: 60, yaw_deg: 60}
    approach: {frame: tool, z_mm: 80}
  racks/1:
    pose: {frame: base, x_mm: 340, y_mm: -210, z_mm: 50, yaw_deg: 0}
    approach: {frame: tool, z_mm: 80}
  racks/2:
    pose: {frame: base, x_mm: 340, y_mm: -70, z_mm: 50, yaw_deg: 0}
    approach: {frame: tool, z_mm: 80}
  racks/3:
    pose: {frame: base, x_mm: 340, y_mm: 70, z_mm: 50, yaw_deg: 0}
    approach: {frame: tool, z_mm: 80}
  racks/4:
    pose: {frame: base, x_mm: 340, y_mm: 210, z_mm: 50, yaw_deg: 0}
    approach: {frame: tool, z_mm: 80}
