hard_limits:
  cycle.delay_s: {min: 0, max: 120}
  boot.delay_s: {min: 0, max: 120}
  boot.timeout_s: {min: 0, max: 1500}
  console_wait.timeout_s: {min: 0, max: 1500}
  ssh.timeout_s: {min: 0, max: 3000}
  console_read.cursor: {unlimited: A position in a log.}
  console_wait.cursor: {unlimited: A position in a log.}
  flash_log.cursor: {unlimited: A position in a log.}
  forward.port: {min: 1, max: 65535}
  forward_remote.port: {min: 1, max: 65535}
  forward_remote.local_port: {min: 1, max: 65535}
  forward_close.port: {min: 1, max: 65535}
e_stop:
  safe_state: {power: false}
  timeout_ms: 20000
  note: A stop switches off only a board that is leased here, and lets a flash finish first.
lease_end:
  running: halt
  set: {power: false}
