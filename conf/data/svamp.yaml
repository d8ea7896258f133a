# @package _global_
# data.path is SVAMP.json, from github.com/arkilpatel/SVAMP.
name: svamp
data:
  kind: file
  id: ID
  prompt: [Body, Question]
  answer: Answer
  hidden: [Equation, Type]
  family: auto # many problems vary one story
judge:
  kind: numeric
