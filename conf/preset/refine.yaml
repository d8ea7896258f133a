# @package _global_
# The demo task and the embedded model, evolving what is said after a failed attempt.
name: demo-refine
surface: refine
k: 2
