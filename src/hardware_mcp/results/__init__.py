"""What runs measured, what follows from it, and what to try next."""
