"""`type test`: holds a type to the standard checks and to its own cases, in a lab that is made for it."""
