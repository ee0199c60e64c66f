"""Plans that choose their own experiments, within bounds that an operator approved once."""
