"""What a lab answers to the gateway whose bench it is."""
