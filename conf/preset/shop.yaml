# @package _global_
# The default job: answer a shopkeeper's questions with SQL, and try again if the query fails.
name: shop
surface: refine+refine_examples
k: 2
base:
  text: |-
    Write one SQLite query that answers the question. Reply with the query only, selecting one column.

    products(name, aisle, price, stock)
    orders(id, customer, city, product, quantity)
data:
  path: evaluators.examples.shop:questions
  split: [48, 16, 48]
check:
  kind: python
  function: evaluators.examples.shop:check
judge:
  kind: python
  function: evaluators.examples.shop:judge
search:
  max_examples: 4
