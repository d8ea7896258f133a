# Only the groups are listed here. Each key's default is in its pydantic class: see `beatblind optimize --cfg`.
defaults:
  - _self_
  - model: null
  - worker: null
  - data: null
  - check: null
  - judge: null
  - preset: null
