format: 1
description: Runs a whole protocol that was written for it.
actions:
  run_protocol: {}
