"""The paths of our own layout, and of well-known sources."""

PLAIN = {
    "orders_field": "transactions",
    "id_field": "id",
    "time_field": "time",
    "op_field": "op",
    "version_field": "",
    "currency_field": "currency",
    "order_discount_field": "discount",
    "items_field": "items",
    "item_field": "item",
    "label_field": "name",
    "quantity_field": "quantity",
    "kept_field": "current_quantity",
    "price_field": "price",
    "cost_field": "cost",
    "discount_field": "discount",
    "utility_field": "utility",
    "line_id_field": "",
}

PRESETS: dict[str, dict[str, str]] = {}
