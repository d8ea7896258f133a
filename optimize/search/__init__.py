"""Evolves texts on the train and held-out splits, and chooses one finalist for the gate.

The search never sees a test task. `loop.search` runs it from start to end:

1. Each seed becomes a `candidate`, and the controls are measured on the held-out tasks.
2. `evolution` runs steps side by side until the `budget` is spent or more calls would not help
   (`endings`). `schedule` picks each step from the estimated scores in `beliefs`:
   - Breed (`breeding`): choose a change (`edits`), find the parent's failures on train tasks
     (`training`), get a new text (`reflection`, `examples` or the user's `proposer`), refuse a bad
     one (`guards`), and see whether the child mends those failures (`screen`).
   - Measure (`population`): score a candidate on one more batch of held-out tasks.
   - Merge (`edits`): combine two candidates that changed different texts.
3. The leaders finish the held-out split, and the controls are matched to their cost.
4. `standings` compares each candidate with the controls, and the `objective` picks the finalist.
   There is none if no candidate is ahead, and the test then stays sealed.

`config` holds the settings and the `Problem` that all of these are given. To see how a text is
chosen, read `loop`, `evolution`, `schedule`, `standings` and `objective.lift`.

A *rollout* is all attempts at one task. A *blind* attempt is one with the base prompt, and the
controls are retries and votes among a *pool* of those. In `examples`, a pool is instead the stored
rows from which each task is sent the nearest. A candidate's *value* is its estimated score less a
*price*, which is what its cost and its replies' length count against it.
"""
