"""Testing a grader."""
