"""From words to a plan or an answer. A model writes; code checks what it wrote."""
