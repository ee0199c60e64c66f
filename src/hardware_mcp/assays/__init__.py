"""What is particular to one field of work. Each assay registers as an outside package would."""
