hard_limits:
  dose.mass_mg: {min: 1, max: 5000}

soft_limits:
  dose.mass_mg: {max: 1000}  # above this, a person confirms that the vial has room for the powder

interlocks:
  - name: extraction
    guards: [dose]
    require: extraction_on
    hint: Dust would reach the room. Have a person switch the extraction on.

e_stop:
  safe_state: {}
  note: Closes the head. What has fallen stays in the vial, and nobody knows how much that is until it is weighed.
