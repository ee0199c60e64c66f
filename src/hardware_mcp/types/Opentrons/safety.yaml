hard_limits:
  modules_on: {allowed: [false]}

e_stop:
  safe_state: {modules_on: false}
  timeout_ms: 60000
  note: >-
    Ends the current run for good, whoever started it, and switches the modules off. The robot may first home and drop
    its tips, so this does not replace its own E-stop button. A command outside a run cannot be interrupted, and the stop is then not confirmed.
