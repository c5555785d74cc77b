"""Gives each role a column: the one that an option names, else the one that its header suggests."""

import logging
from collections.abc import Iterator

from miner.errors import BadSetting, option, typed, unclear
from miner.formats.infer import guesses
from miner.formats.infer.guesses import counts_lines, follows, is_unique, runs, varies
from miner.formats.infer.header import TableHeader, look_for
from miner.formats.layout import parse_condition
from miner.formats.rejection import shown
from miner.formats.roles import CHARGES, OF_LINE, ROLES, TOTALS, is_profit, key, rank
from miner.formats.rules.kinds import FEW, may_say_kind
from miner.formats.rules.plan import DAY, ROW, Plan
from miner.formats.rules.voids import by_status, void_test
from miner.formats.settings import ReadSettings
from miner.formats.tables.local_dates import looks_like_time
from miner.formats.tables.local_numbers import is_number

log = logging.getLogger("miner")

_BY_UNIT = {"quantity", "price", "cost"}
_YES_OR_NO = {"yes", "no", "y", "n", "true", "false", "ja", "nein"}


def draft_plan(header: TableHeader, settings: ReadSettings) -> Plan:
    """All that the top of a table settles. Columns that may yet bear on amounts are `compared`."""
    for role, names in settings.named_columns().items():
        for name in names:
            is_day = role == "order" and name.casefold() == "day" and not look_for(header.names, name)
            place = DAY if is_day else header.find(name, settings.option_for(role))
            header.chosen.setdefault(role, []).append(place)
    line_ids = look_for(header.names, settings.layout.line_id_field or "line_id")
    if settings.layout.lines and line_ids:  # so that a line on the topic can replace one of the table
        header.chosen["line_id"] = line_ids[:1]
    _choose_time(header)
    _choose_customer(header)
    _choose_order(header)
    _choose_item(header)
    has_lists = any(tuple in map(type, header.values(at)) for at in header.chosen.get("item", ()))
    if "order" not in header.chosen and (settings.columns.item_separator or has_lists):
        header.chosen["order"] = [ROW]
    if not settings.pricing.gross:
        _choose_voids(header)
    compared = _choose_amounts(header, settings)
    _require(header, settings, compared is not None, has_lists)
    if not settings.pricing.count or settings.pricing.currency:
        header.offer("currency")

    places = {role: tuple(found) for role, found in header.chosen.items()}
    if utility := places.pop("utility", None):
        places["profit" if is_profit(header.names[utility[0]]) else "total"] = utility
    elif compared and "price" not in places:
        places["total"] = tuple(header.like(*TOTALS)[:1])
    if "refunded" in places:
        totals = [*header.like("total"), *(at for at in utility or () if header.fits(at, "total"))]
        places["paid"] = tuple(at for at in totals if not header.says(at, OF_LINE))
    if "kind" not in header.named:
        places["kind"] = tuple(at for at in header.others() if may_say_kind(*header.peek(at)[:2]))
    places |= {"compared": tuple(compared or ()), "outlet": tuple(header.filled(header.like("outlet")))}
    places |= dict(_tested_columns(header, settings))
    names, date_order = tuple(header.names), settings.columns.date_order
    return Plan("column", names, places, settings.pricing, settings.decimals, date_order=date_order)


def _choose_customer(header: TableHeader) -> None:
    """A column such as Member may hold only yes or no, which would make all buyers into two."""
    ids = [
        at
        for at in header.filled(header.like("customer"))
        if not {str(value).strip().casefold() for value in header.values(at)} <= _YES_OR_NO
    ]
    header.choose("customer", ids[:1])


def _choose_time(header: TableHeader) -> None:
    """Where numbers begin again each day, the order's date is also a part of its id."""
    parts = header.chosen.get("order", [])
    dates = [place for place in parts if len(parts) > 1 and place >= 0 and header.fits(place, "time")]
    places = sorted([*dates, *header.like("time")], key=lambda place: rank(header.names[place], "time") or 0)
    if header.choose("time", header.filled(places)[:1]):
        header.offer("clock")


def _choose_order(header: TableHeader) -> None:
    places, keys = header.filled(header.like("order")) or header.like("order"), list(map(key, header.names))
    has_id = any(rank(header.names[place], "order") == 0 for place in places)
    if "name" in keys and "linequantity" in keys and not has_id:
        places = [keys.index("name")]  # the lines' own columns are marked as such, so this is the order's
    if len(places) > 1 and is_unique(header.peek(places[0])):  # it may number the lines
        places = [place for place in places if runs(header.peek(place))] or places
    elif len(places) > 1:  # or hold a rank, with a few values for all the orders
        few = 20 * len(header.peek(places[0]).values)
        finer = [at for at in places if len(header.peek(at).values) > few and not is_unique(header.peek(at))]
        places = finer or places
    header.choose("order", places)


def _choose_item(header: TableHeader) -> None:
    """A code if there is one, and then a name to explain it and to stand in where it is blank."""
    places, order = header.filled(header.like("item")), header.place("order")
    if not places:  # one that is blank at the top may be filled further down, unlike one of placeholders
        places = [place for place in header.like("item") if header.peek(place).blanks().all()]
    ids = header.peek(order) if order is not None and order >= 0 else None
    if len(places) > 1 and ids:
        places = [place for place in places if not counts_lines(header.peek(place), ids)] or places
    if len(places) > 1 and is_unique(first := header.peek(places[0])):  # it may number the lines
        places = [at for at in places if 2 * len(header.peek(at).values) < len(first.values)] or places
    has_name = any(header.fits(place, "label") for place in places)
    whole = [] if has_name else [at for at in places if not header.peek(at).blanks().any()]
    if not header.choose("item", whole or places):
        return
    [item] = header.chosen["item"]
    if rank(header.names[item], "label") not in (None, 1):  # a header such as Item may be a code all the same
        return
    for place in header.filled(header.like("label")):
        column, fit = header.peek(place), rank(header.names[place], "label")
        # A bare "name" may be the buyer's or the order's, so its values must show that it is the item's.
        is_items = fit != 3 or (follows(column, header.peek(item)) and (not ids or varies(column, ids)))
        if is_items and fit != rank(header.names[item], "label") and not all(map(is_number, column.values)):
            header.choose("label", [place])
    _warn_of_finer_labels(header, item)


def _warn_of_finer_labels(header: TableHeader, item: int) -> None:
    """If a category is named as the item, it would be shown under the name of one of its products."""
    if "item" not in header.named or "label" in header.named or (label := header.place("label")) is None:
        return
    items, labels = header.peek(item), header.peek(label)
    if not items.blanks().any() and 2 * len(labels.values) >= 3 * len(items.values):
        log.warning(
            "each value of %s is shown as its commonest %s, though they have several; `%s` shows the values",
            header.shown(item),
            header.shown(label),
            typed({"label_column": ""}),
        )


def _choose_voids(header: TableHeader) -> None:
    """The columns by which a sale can be taken back, in whole or in part."""
    header.offer("kept")
    is_net = header.like("net") or any(header.says(place, "^net") for place in header.like("quantity"))
    statuses = [at for at, name in enumerate(header.names) if void_test(name) and header.is_free(at)]
    # A "state" of many values is a region.
    statuses = [at for at in statuses if key(header.names[at]) != "state" or len(header.values(at)) < 12]
    found = {"returned": [] if is_net else header.like("returned"), "refunded": header.like("refunded")}
    for role, places in {**found, "status": statuses}.items():
        if role not in header.named and (places := list(filter(header.holds_values, places))):
            header.chosen[role] = places
    for place in header.others() if "status" not in header.named else ():
        if len(header.peek(place).values) <= FEW and any(map(by_status, header.values(place))):
            name, remedy = header.shown(place), typed(header.naming(status=place))
            log.info("%s is not taken for the status of a sale; if it is, give `%s`", name, remedy)


def _choose_amounts(header: TableHeader, settings: ReadSettings) -> list[int] | None:
    """Choose what names alone settle. Gives other columns that may bear on amounts; None for too few."""
    pricing, catalog, chosen = settings.pricing, settings.catalog, header.chosen
    if "utility" in chosen and (pricing.count or "price" in chosen):
        complaint = "is a whole line's amount, so it cannot be combined with {} or {}"
        raise BadSetting("utility_column", complaint, "price_column", "count")
    by_item = pricing.count or (bool(catalog.profits) and "utility" not in chosen)
    if not (by_item or catalog.costs or header.named & _BY_UNIT):
        header.choose("utility")
    is_final = "utility" in chosen and is_profit(header.names[chosen["utility"][0]])
    has_parts = header.like("price", "cost", "discount") or header.like(*TOTALS)[1:] or catalog.costs
    if by_item or (not is_final and (has_parts or chosen.keys() & {"price", "cost", "discount"})):
        header.choose("quantity")
    elif settings.for_topic or chosen.keys() & {"status", "kept", "returned"}:
        header.offer("quantity")
    if by_item or is_final:
        return []
    if "utility" not in chosen:
        prices = header.filled(header.like("price")) or header.like("price")
        undiscounted = [place for place in prices if rank(header.names[place], "price")]
        header.choose("price", undiscounted if pricing.gross and undiscounted else prices)
        header.unnamed_totals = guesses.unnamed_totals(header)
    if not (chosen.keys() & {"utility", "price"} or header.like(*TOTALS)):
        return None
    gross_prices = [place for place in header.like("price") if header.says(place, "gross")]
    charges = header.like(*CHARGES) if header.like(*TOTALS) or "order_tax" in chosen else header.like("tax")
    compared = [*header.like(*TOTALS, "cost", "discount"), *gross_prices, *charges]
    return list(filter(header.holds_values, compared))


def _require(header: TableHeader, settings: ReadSettings, has_amounts: bool, has_lists: bool) -> None:
    columns = settings.columns
    lacking = [role for role in ("order", "item") if role not in header.chosen]
    missing = [f"{option(f'{role}_column')} ({ROLES[role].holds})" for role in lacking]
    if missing and (shape := guesses.other_shape(header, not columns.no_header)):
        raise shape
    if columns.item_separator is None:
        guesses.check_lists(header)
    if (columns.item_separator or has_lists) and not (settings.pricing.count or settings.catalog.profits):
        seen = f"{header.table.name} lists several items in one cell, so they have no amounts of their own"
        raise unclear(seen, ({"count": True}, f"to count units, or {option('profits')} to price them"))
    if not has_amounts:
        missing.append(
            f"either {option('utility_column')} (what a whole line earns), or {option('price_column')} "
            f"or {option('profits')} (what one unit earns)"
        )
    if missing:
        found = guesses.likely_columns(header, not has_amounts)
        options, needs = dict(header.naming(**found)), f"needs {', and '.join(missing)}"
        if "order" in found and found["order"] == header.place("customer") and "time" in header.chosen:
            options["order_column"] = [options["order_column"], "day"]  # a buyer comes again
        is_priced = has_amounts or bool(found.keys() & {"price", "utility"})
        options |= {} if is_priced else {"count": True}
        to_count = f"it has no prices, give {typed({'count': True})}"
        if {"order", "item"} - found.keys() - header.chosen.keys():
            raise header.refusal(needs + f". If {to_count}" * (not has_amounts))
        otherwise = f"; if {to_count}" * (is_priced and not has_amounts)
        raise header.refusal(f"{needs}. Its values suggest `{typed(options)}`{otherwise}", options)
    if settings.timed and "time" not in header.chosen:
        likely = [at for at in header.others() if all(map(looks_like_time, header.values(at)))]
        times = header.naming(time=likely[0]) if likely else {}
        suggested = f". Its values suggest `{typed(times)}`" * bool(times)
        raise header.refusal(f"needs {option('time_column')} for a window of time{suggested}", times)


def _tested_columns(header: TableHeader, settings: ReadSettings) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The columns of conditions and levels, each under a role such as `if status` or `level aisle`."""
    for setting, texts in settings.conditions().items():
        for text in texts:
            field, given = parse_condition(text, setting).field, option(setting)
            if setting == "return_when" or not settings.shares_conditions or look_for(header.names, field):
                yield f"if {field}", (header.find(field, given),)
            else:
                log.warning(
                    "%s has no column for %s %s, so that condition is ignored there",
                    header.table.name,
                    given,
                    text,
                )
    for place in header.others() if settings.offers_columns else ():
        if header.names[place].strip() and all(type(value) in (str, int) for value in header.values(place)):
            yield f"offered {header.names[place]}", (place,)
    for name in filter(None, [*settings.levels, *(name for own in settings.filters for name in own.columns)]):
        if found := look_for(header.names, name):
            yield f"level {name}", (found[0],)
        elif name in settings.levels and not settings.catalog.column(name):
            raise header.refusal(
                f"has no column {shown(name)} ({option('level')}), nor is there one in a {option('catalog')}"
            )
