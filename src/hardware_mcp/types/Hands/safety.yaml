e_stop:
  safe_state: {}
  note: A stop withdraws the instruction. Whoever has read it already must be told in person.
