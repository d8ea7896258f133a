# @package _global_
# data.path is HumanEval.jsonl.gz, from github.com/openai/human-eval.
name: humaneval
data:
  kind: file
  id: task_id
  prompt: prompt
  answer: test
  hidden: [canonical_solution]
  family: auto
# Only the kinds are set, so that nothing is left over when check= or judge= names another.
check:
  kind: tests
judge:
  kind: tests
