# @package _global_
# data.path is test.jsonl or train.jsonl, from github.com/openai/grade-school-math.
name: gsm8k
data:
  kind: file
  prompt: question
  answer: answer
  answer_pattern: '####\s*(.+)'
judge:
  kind: numeric
