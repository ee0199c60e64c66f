e_stop:
  safe_state: {}
  timeout_ms: 60000
  note: >-
    Ends the current run for good, whoever started it. The robot may then still home and drop its tips, so this
    does not replace its own E-stop button. Modules may stay hot.
