"""The search for advice: the changes that are allowed, what each set of them is worth, and the best set."""
