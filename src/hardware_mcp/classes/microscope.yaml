format: 1
description: Takes images, and may move its stage and focus.
actions:
  acquire_image: {}
  home: {optional: true}
  autofocus: {optional: true}
  move_stage_absolute:
    optional: true
    parameters:
      x_um: {type: number, unit: um}
      y_um: {type: number, unit: um}
  move_z:
    optional: true
    parameters:
      z_um: {type: number, unit: um}
