x-in-grams: &in_grams
  - require: weighing_unit == 'g'
    hint: Have a person set the balance's unit to grams.

properties:
  weight_g:
    access: get
    type: number
    unit: g
    description: Net mass at this instant, settled or not.
  stable:
    access: get
    type: boolean
    initial: true
    description: Whether the reading has settled.
  tare_g:
    access: get
    type: number
    unit: g
    description: The mass that is subtracted as the vessel's.
  weighing_unit:
    access: get
    type: string
    initial: g
    description: The unit that the balance answers in. Masses have no reading unless it is g.

actions:
  weigh:
    description: Wait until the balance is still, and give the net mass as weight_g.
    duration_ms: 3000
    timeout_ms: 70000
    reversible: true
    preconditions: *in_grams
  tare:
    description: Wait until the balance is still, and subtract what is on the pan from now on. Gives tare_g.
    side_effects: Replaces the earlier tare.
    duration_ms: 3000
    timeout_ms: 70000
    preconditions: *in_grams
  zero:
    description: Wait until the balance is still, and take the empty pan as zero.
    side_effects: Clears the tare.
    duration_ms: 3000
    timeout_ms: 70000
    effects: {tare_g: 0}
  clear_tare:
    description: Subtract nothing from now on.
    effects: {tare_g: 0}
    proof: tare_g == 0

slots:
  pan: {description: The weighing pan.}
