"""A look whose scores come from a person, who is asked only where the answer can move a lift."""
