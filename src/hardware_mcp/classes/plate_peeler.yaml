format: 1
description: Takes the seal off a plate.
actions:
  peel: {}
