"""A look whose scores come from a person, who is asked only where the answer can move a lift.

`look` runs the arms. `questions` works out what to ask about each task, `sampling` draws the tasks
to ask about, and `figures` turns the answers into a comparison. The *ballot* is the stored list of
those tasks, with an *entry* for each. A *rival* is one way of running one control.
"""
