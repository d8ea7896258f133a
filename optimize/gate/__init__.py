"""The look at the test split, and promotion."""
