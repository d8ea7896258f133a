"""How k attempts are spent, and which one is kept."""
