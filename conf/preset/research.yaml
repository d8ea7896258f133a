# @package _global_
# Questions on an invented archive, graded by checklists. Add a model that can call tools: model=openai model.name=...
name: research
worker:
  documents: evaluators.examples.research:documents
data:
  path: evaluators.examples.research:questions
  hidden: [shallow, deep, sources]
  family: site
judge:
  kind: checklist
search:
  max_calls: 4000
