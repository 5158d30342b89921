"""A mission: the file that a team writes, and the plan that follows from it."""
