"""The texts in use, which a finalist must meet as they are deployed."""
