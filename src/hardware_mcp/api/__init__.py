"""What a caller can ask of a lab, and who may ask it."""
