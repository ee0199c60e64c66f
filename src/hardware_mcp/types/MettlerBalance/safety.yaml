e_stop:
  safe_state: {}
  remote: false
  note: Nothing on it moves. Its cancel command is never sent, since that would also clear the tare.
