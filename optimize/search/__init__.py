"""Evolves texts on the train and held-out splits, and chooses one finalist for the gate.

The search never sees a test task. `loop.search` runs it from start to end:

1. The seeds become the first candidates (`population`), and the controls are measured.
2. `evolution` runs steps side by side until the `budget` is spent or more calls would not help
   (`endings`). `schedule` picks each step from the estimated scores in `beliefs`:
   - Breed (`breeding`): choose a change (`edits`), find the parent's failures on train tasks
     (`training`), get a new text (`reflection`, `examples` or the user's `proposer`), refuse a bad
     one (`guards`), and see whether the child mends those failures (`screen`).
   - Measure (`race`): score a candidate on one more batch of held-out tasks.
   - Merge (`edits`): combine two candidates that changed different texts.
3. The leaders finish the held-out split, and the controls are matched to their cost.
4. `standings` compares each candidate with the controls, and the `objective` picks the finalist.

`config` holds the settings and the `Problem` that all of these are given.
"""
