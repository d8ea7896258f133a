# @package _global_
# Read the person and the day from a short message.
name: meetings
surface: system+examples
base:
  text: Say who the meeting is with and on which day, separated by a comma, as in "Ana, Monday". Write nothing else.
data:
  path: evaluators.examples.meetings:messages
  split: [48, 32, 64]
judge: exact
search:
  max_examples: 12
