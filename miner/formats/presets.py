"""The paths of our own layout, and of well-known sources."""

from typing import NamedTuple

PLAIN = {
    "orders_field": "transactions",
    "id_field": "id",
    "time_field": "time",
    "op_field": "op",
    "version_field": "",
    "currency_field": "currency",
    "customer_field": "customer or customer_id",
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
PLAIN_LINES = {"id_field": "order_id or id", "order_discount_field": "", "items_field": ""}


class Preset(NamedTuple):
    """Conditions are written as for `--skip-when`, and any one of a group is enough."""

    paths: dict[str, str]
    signs: tuple[str, ...] = ()  # paths by which such an order is recognised, for a hint
    only_when: tuple[str, ...] = ()  # what meets none is about something else
    skip_when: tuple[str, ...] = ()
    cancel_when: tuple[str, ...] = ()  # beyond the usual words for a void sale
    replace_when: tuple[str, ...] = ()
    return_when: tuple[str, ...] = ()  # its lines come off; with none, the whole order does
    gross_path: str = ""  # a line's amount before discounts, for --gross
    in_minor_units: bool = False
    zone: str | None = None  # of its times, whatever --timezone says


_GA4_EVENT = "event_name or event or name"
_UNUSED = dict.fromkeys(
    ["op_field", "utility_field", "cost_field", "kept_field", "discount_field", "order_discount_field"], ""
)

PRESETS = {
    "shopify": Preset(
        _UNUSED
        | {
            "orders_field": "orders or order",
            "time_field": "processed_at or created_at",
            "version_field": "updated_at",
            "customer_field": "customer.id or email",
            "items_field": "line_items",
            "item_field": "sku",
            "label_field": "name or title",
            "kept_field": "current_quantity",
            "discount_field": "discount_allocations.*.amount or total_discount",
            "order_discount_field": "total_discounts - shipping_lines.*.discount_allocations.*.amount",
        },
        signs=("financial_status", "admin_graphql_api_id", "total_price", "line_items.0.price_set"),
        skip_when=("test=true",),
        replace_when=("id=*",),
    ),
    "woocommerce": Preset(
        _UNUSED
        | {
            "orders_field": "orders or order",
            "time_field": "date_created_gmt",
            "version_field": "date_modified_gmt",
            "customer_field": "customer_id or billing.email",
            "items_field": "line_items",
            "item_field": "product_id or name",
            "utility_field": "total",
        },
        signs=("date_created_gmt", "order_key"),
        cancel_when=("status=pending", "status=failed", "status=trash", "status=*draft"),
        replace_when=("id=*",),
        gross_path="subtotal or total",
        zone="UTC",
    ),
    "square": Preset(
        _UNUSED
        | {
            "orders_field": "orders or order",
            "time_field": "created_at",
            "version_field": "version",
            "customer_field": "customer_id",
            "currency_field": "total_money.currency",
            "items_field": "line_items",
            "item_field": "catalog_object_id",
            "label_field": "name or item_type",
            "price_field": "base_price_money.amount",
            "utility_field": " - ".join(
                f"total{part}_money.amount" for part in ("", "_tax", "_service_charge")
            ),
        },
        signs=("line_items.0.base_price_money", "line_items.0.total_money"),
        cancel_when=("state=DRAFT",),
        replace_when=("id=*",),
        gross_path="gross_sales_money.amount",
        in_minor_units=True,
    ),
    "segment": Preset(
        _UNUSED
        | {
            "orders_field": "batch",
            "id_field": "properties.order_id or properties.orderId or messageId",
            "time_field": "timestamp or originalTimestamp",
            "currency_field": "properties.currency",
            "customer_field": "userId or anonymousId",
            "order_discount_field": "properties.discount",
            "items_field": "properties.products",
            "item_field": "product_id or sku or id",
            "quantity_field": "quantity or 1",
        },
        signs=("messageId", "anonymousId", "properties.products"),
        only_when=("event=Order Completed", "event=Order Updated"),
        cancel_when=("event=Order Cancelled", "event=Order Refunded"),
        replace_when=("event=Order Updated",),
    ),
    # Its price is already the discounted one.
    "ga4": Preset(
        _UNUSED
        | {
            "orders_field": "events",
            "id_field": "ecommerce.transaction_id or params.transaction_id or transaction_id",
            "time_field": "event_timestamp or timestamp_micros",
            "currency_field": "ecommerce.currency or params.currency or currency",
            "customer_field": "user_id or user_pseudo_id or client_id",
            "items_field": "items or ecommerce.items or params.items",
            "item_field": "item_id or item_name",
            "label_field": "item_name",
            "quantity_field": "quantity or 1",
        },
        signs=("event_name", "ecommerce.items", "params.items", "events.0.params"),
        only_when=(f"{_GA4_EVENT}=purchase",),
        return_when=(f"{_GA4_EVENT}=refund",),
    ),
}
