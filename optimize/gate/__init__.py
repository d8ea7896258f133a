"""Tests one finalist on the sealed test tasks, and promotes it if its claim holds.

A *look* is one use of the test tasks. `look.Gate.run` takes it, in this order:

1. The test stays sealed if the finalist is unchanged, the budget is short, or the finalist loses
   a rehearsal on held-out tasks.
2. The look is frozen in the ledger: its texts, its tasks and its alpha, which is smaller for each
   further look at the same tasks. Tasks that stand in the text are left out (`pasted`).
3. `rounds` measures and decides until the answer is clear, by the plan in `schedule`:
   - A `contest` runs the finalist and its `opponents`, which are the texts in use. Under
     `gate.goal=better` it is `matched`: the base prompt and the opponents also retry and vote
     until they cost what the finalist does. Under a model judge, `as_long` adds a control for
     length.
   - One of the `claims` turns those figures into a decision. There must be enough `evidence`,
     the finalist must pass the test in `rules` against every control, and `vetoes` must find no
     harm to what the user asked to `protect`.
   With `gate.labels`, `labels` takes the place of the rounds, and a person's answers decide.
4. `closing` records the verdict, and `promotion` stores a text that passed as the version in use.

Read `look`, `rounds`, `claims.claim`, `claims.better`, `rules` and `closing` first. `cost`
estimates a look before the search, and `wording` writes the sentences of a verdict.

An *arm* is a text with the model and settings that run it. A *control* is an arm that the finalist
must beat, and the *lift* is the finalist's score less the control's. The *incumbent* is the control
that stands for what is in use. A *family* is a group of near copies, which counts as one task. A
*trial* is one repeat of one task.
"""
