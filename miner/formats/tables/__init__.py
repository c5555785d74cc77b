"""Turns a table into a batch of orders.

`csv`, `arrow` and `workbook` open a file as an `InputTable`. `rows` drops what is no order line, `lines`
groups the rest by order, `selection` decides which lines count, and `orders` prices them by the plan.
"""
