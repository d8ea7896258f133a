# @package _global_
# Evolves tool-use skills for a support desk. Add a model that can call tools: model=openai model.name=...
name: ticket-desk
surface: skills
worker:
  environment: evaluators.examples.ticket_desk:TicketDesk
data:
  path: evaluators.examples.ticket_desk:tickets
  split: [40, 60, 140]
  family: auto
judge:
  function: evaluators.examples.ticket_desk:judge
search:
  max_calls: 4000
