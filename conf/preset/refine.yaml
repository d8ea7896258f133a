# @package _global_
# The default task and model, evolving what is said after a failed attempt.
name: demo-refine
surface: refine
k: 2
