"""The paths of our own layout, and of well-known sources as their references define them."""

from typing import NamedTuple

from miner.formats.roles import ROLES, field_setting

PLAIN = {
    **{field_setting(name): role.field for name, role in ROLES.items() if role.holds},
    **{"orders_field": "transactions", "items_field": "items", "op_field": "op"},
    **{"version_field": "", "line_id_field": ""},
}
del PLAIN["stream_field"], PLAIN["subtotal_field"], PLAIN["kind_field"]  # which messages have no default for
PLAIN_LINES = {"id_field": "order_id or id", "order_discount_field": "", "items_field": ""}

PRICED = "priced"  # the first field of a message that `iihum produce` has made, where that needs saying
PRICED_START = b'{"%b":true,' % PRICED.encode()
REVENUE = "revenue"  # the amount of a line of such a message, where no cost has come off it yet


class Preset(NamedTuple):
    """Conditions are written as for `--skip-when`, perhaps joined by "and". Any one of a group is enough."""

    paths: dict[str, str]
    signs: tuple[str, ...] = ()  # paths by which such an order is recognised, for a hint
    only_when: tuple[str, ...] = ()  # what meets none is about something else
    skip_when: tuple[str, ...] = ()
    cancel_when: tuple[str, ...] = ()  # beyond the usual words for a void sale
    replace_when: tuple[str, ...] = ()
    return_when: tuple[str, ...] = ()  # its lines come off; with none, the whole order does
    event_id: str = ""  # tells two equal returns from one that was sent twice
    taxed_when: tuple[str, ...] = ()  # its prices include the tax that its lines state
    no_goods_when: tuple[str, ...] = ()  # such a line is a gift card
    tip: str = ""  # the item of a line that is a tip
    gross_path: str = ""  # a line's amount before discounts, for --gross
    returns: tuple[str, str] | None = None  # an order's list of returns, and the list of lines in each
    inherited: tuple[str, ...] = ()  # fields of a micro-batch that hold for each of its orders
    labels: str = ""  # where an order has an object of its items' labels
    deletes_by_id: bool = False  # an order that has nothing but its id was deleted
    in_minor_units: bool = False
    zone: str | None = None  # of its times, whatever --timezone says


_GA4_EVENT = "event_name or event or name"
_UNUSED = dict.fromkeys(
    map(field_setting, ["op", "utility", "cost", "kept", "returned", "discount", "order_discount"]), ""
)

PRESETS = {
    "shopify": Preset(
        _UNUSED
        | {
            "orders_field": "orders or order",
            "time_field": "processed_at or created_at",
            "version_field": "updated_at",
            "customer_field": "email or customer.id",  # its CSV export has only the email
            "items_field": "line_items",
            "item_field": "sku",
            "label_field": "name or title",
            "kept_field": "current_quantity",
            "discount_field": "discount_allocations.*.amount or total_discount",
            "order_discount_field": "total_discounts - shipping_lines.*.discount_allocations.*.amount",
            "tax_field": "tax_lines.*.price",
        },
        signs=("financial_status", "admin_graphql_api_id", "total_price", "line_items.0.price_set"),
        skip_when=("test=true",),
        replace_when=("id=*",),
        taxed_when=("taxes_included=true",),
        no_goods_when=("gift_card=true",),
        tip="Tip",
        deletes_by_id=True,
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
        deletes_by_id=True,
        zone="UTC",
    ),
    "square": Preset(
        _UNUSED
        | {
            "orders_field": "orders or order",
            "time_field": "created_at",
            "version_field": "version",
            "customer_field": "customer_id",
            "currency_field": "total_money.currency or return_amounts.total_money.currency",
            "items_field": "line_items",
            "item_field": "catalog_object_id",
            "label_field": "name or item_type",
            "price_field": "base_price_money.amount",
            "utility_field": "total_money.amount - total_tax_money.amount"
            " - total_service_charge_money.amount",
        },
        signs=("line_items.0.base_price_money", "line_items.0.total_money"),
        cancel_when=(
            "state=DRAFT",
            "state=OPEN and net_amount_due_money.amount=* and net_amount_due_money.amount!=0",
        ),
        replace_when=("id=*",),
        no_goods_when=("item_type=GIFT_CARD",),
        gross_path="gross_sales_money.amount",
        returns=("returns", "return_line_items"),
        in_minor_units=True,
    ),
    # Order Updated is not read. It is sent for carts too, and does not say whether the order was bought.
    "segment": Preset(
        _UNUSED
        | {
            "orders_field": "batch",
            "id_field": "properties.order_id or properties.orderId or messageId",
            "time_field": "timestamp or originalTimestamp",
            "customer_field": "userId or anonymousId",
            "currency_field": "properties.currency",
            "order_discount_field": "properties.discount",
            "items_field": "properties.products",
            "item_field": "product_id or sku or id",
            "quantity_field": "quantity or 1",
        },
        signs=("messageId", "anonymousId", "properties.products"),
        only_when=("event=Order Completed",),
        cancel_when=("event=Order Cancelled",),
        return_when=("event=Order Refunded",),
        event_id="messageId",
    ),
    # Its price is already the discounted one.
    "ga4": Preset(
        _UNUSED
        | {
            "orders_field": "events",
            "id_field": "ecommerce.transaction_id or params.transaction_id or transaction_id",
            "time_field": "event_timestamp or timestamp_micros",
            "customer_field": "user_id or user_pseudo_id or client_id",
            "currency_field": "ecommerce.currency or params.currency or currency"
            " or event_params.*key=currency.value.string_value",
            "items_field": "items or ecommerce.items or params.items",
            "item_field": "item_id or item_name",
            "label_field": "item_name",
            "quantity_field": "quantity or 1",
        },
        signs=("event_name", "ecommerce.items", "params.items", "events.0.params"),
        only_when=(f"{_GA4_EVENT}=purchase",),
        return_when=(f"{_GA4_EVENT}=refund",),
        inherited=("timestamp_micros", "user_id", "client_id"),
    ),
}
