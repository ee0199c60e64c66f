reaches:
  hotplate-01/top:
    pose: {frame: base, x_mm: 150, y_mm: 0, z_mm: 110}
  shaker-01/nest:
    pose: {frame: base, x_mm: 150, y_mm: 320, z_mm: 110}
  hplc-01/tray:
    pose: {frame: base, x_mm: 0, y_mm: -200, z_mm: 200}
