"""Puts random questions through every interface, and compares each answer with the model and brute force.

A question is a dict of options. It is asked as a view of its own, and as changes to another view.
"""

import json
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from io import StringIO
from random import Random

from miner import Miner, Query, Streams, View, read
from miner.question import Question, resolve
from miner.window import parse_window
from tests import oracle
from tests.baskets import COLUMNS, ITEMS, bundled_basket_maker, random_catalog, random_filters, random_ranking
from tests.http.served import client_of
from tests.model import model
from tests.model.interfaces import PRESENT, spelled
from tests.processes import IIHUM, Process
from tests.shop import whole_sets
from worker.cli import main

HOUR, DAY = model.DAY // 24, model.DAY
FIRST = PRESENT - 400 * DAY
STORES = "x", "y", "z"
SCOPE = "window", "level", "total", "stream"
RANKS = "surplus", "surplus", "utility", "utility", "loss", "rise", "rise", "fall"


@dataclass
class Case:
    """About 20 days of a chain's orders, and some questions. `sharding` limits which can be asked."""

    messages: list
    catalog: dict
    questions: list
    sharding: str

    @property
    def views(self):
        """Each question as a view, beside two with the default query that keep every order."""
        own = {f"v{n}": without(question, "stream") for n, question in enumerate(self.questions)}
        return {"stores": {}, "chain": {"total": True}} | own


def without(options, *names):
    return {name: value for name, value in options.items() if name not in names}


def random_case(seed, sharding="plain", questions=6):
    random = Random(seed)
    basket, messages = bundled_basket_maker(random), []
    for number in range(random.choice([40, 240, 240])):
        store = "default" if sharding == "spread" else STORES[number] if number < 3 else random.choice("xxyz")
        time = FIRST + number * 2 * HOUR + random.choice([0, 0, 0, -5 * HOUR])
        items = basket()
        messages.append(model.Message("add", str(number), None, store, items, time, customer=items.customer))
    for edited in random.sample(messages, len(messages) // 20):
        cancel = model.Message("cancel", edited.order, stream=edited.stream)
        messages.append(random.choice([cancel, replace(edited, op="replace", items=basket())]))
    messages = [replace(message, partition=0, offset=at) for at, message in enumerate(messages)]
    catalog = {item: {"label": item.upper()} | own for item, own in random_catalog(random).items()}
    for item in random.sample(ITEMS, 12):
        catalog[item]["category"] = random.choice(ITEMS[:6])  # which are items' codes too
    return Case(messages, catalog, [random_question(random, sharding) for _ in range(questions)], sharding)


def random_question(random, sharding):
    query = random_ranking(random, RANKS)
    asked = (query.changed(**random_filters(random)) if random.random() < 0.6 else query).given
    asked = {name: value for name, value in asked.items() if value or (value == 0 and value is not False)}
    since, until = sorted(FIRST + hours * HOUR for hours in random.sample(range(480), 2))
    asked |= random.choice([{}, {}, {"since": since}, {"until": until}, {"since": since, "until": until}])
    asked |= {name: spelled(asked[name]) for name in ("since", "until") if name in asked}
    asked |= {"level": random.choice(["category", "aisle"])} if random.random() < 0.3 else {}
    if sharding != "spread":
        asked |= random.choice([{"total": True}, {"stream": random.choice(STORES)}])
    spans_shards = sharding == "spread" or (sharding == "keyed" and "total" in asked)
    windows = ["2d", "6d"] if spans_shards else ["2d", "6d", "15", "60"]
    needs_window = asked["rank"] in ("rise", "fall") and not {"since", "until"} <= asked.keys()
    window = random.choice(windows + [None, None] * (not needs_window))
    return asked | ({"window": window} if window else {})


def stream_of(question):
    return "total" if question.get("total") else question.get("stream", "default")


def expected(case, question):
    query = Query(**without(question, *SCOPE))
    since, until = query.period or (None, None)
    view = model.View(
        window=parse_window(question["window"]) if "window" in question else None,
        total="total" in question,
        compares=query.compares,
        since=query.since and since,
        until=query.until and until,
    )
    counted = model.count(case.messages, model.Settings((view,)), PRESENT)["", stream_of(question)]
    wanted = oracle.Wanted(query, case.catalog, level=question.get("level"))
    now, before = (
        [wanted.at_level(oracle.Order(order.amounts, order.customer)) for order in own]
        for own in (counted.orders, counted.earlier)
    )
    patterns = [
        one[: 5 if query.compares else 3] for one in oracle.ranking(now, query, before, wanted=wanted)
    ]
    return len(now), counted.is_complete, patterns, wanted.unmatched


def stated(answer):
    """The same, from an output message."""
    figures = "utility", "support", "previous_utility", "previous_support"
    patterns = [
        (tuple(one["items"]), *(one[name] for name in figures if name in one)) for one in answer["patterns"]
    ]
    unmatched = {one["text"] for one in answer.get("unmatched", ())}
    return answer["transactions"], answer["complete"], patterns, unmatched


def of_result(result):
    patterns = [(*one, one.previous_utility, one.previous_support) for one in result]
    return (
        result.transactions,
        result.complete,
        [one[: 5 if result.query.compares else 3] for one in patterns],
        {one.text for one in result.unmatched},
    )


def require(case, question, interface, found):
    assert found == expected(case, question), (interface, question)


# Writing a case for each interface


def as_json(message):
    items = [{"item": item, "utility": amount} for item, amount in message.items.items()]
    said = {"id": message.order, "op": message.op, "store": message.stream, "time": message.time}
    return {
        name: value
        for name, value in (said | {"customer": message.customer, "items": items}).items()
        if value
    }


def write_files(case, folder):
    """Returns the orders' path, and the options that read them."""
    (orders := folder / "orders.jsonl").write_text(
        "".join(json.dumps(as_json(m)) + "\n" for m in case.messages)
    )
    columns = ["category", *COLUMNS]
    rows = [[item, *(own.get(column, "") for column in columns)] for item, own in case.catalog.items()]
    (catalog := folder / "catalog.csv").write_text("\n".join(map(",".join, [["item", *columns], *rows])))
    return orders, {"catalog": catalog, "stream_field": "store"}


def plain(value):
    return str(value) if isinstance(value, Decimal) else value


def write_config(views, folder):
    lines = []
    for name, options in views.items():
        lines.append(f"[views.{name}]")
        lines += [f"{key.replace('_', '-')} = {json.dumps(plain(value))}" for key, value in options.items()]
    (path := folder / "views.toml").write_text("\n".join(lines))
    return path


def as_words(options):
    for name, value in options.items():
        for one in value if isinstance(value, tuple) else [value]:
            yield "--" + name.replace("_", "-") + ("" if one is True else f"={one}")


def command(folder, *words, **options):
    """The one result of an `iihum` command."""
    (output := folder / "answer.json").unlink(missing_ok=True)
    with suppress(SystemExit), redirect_stderr(said := StringIO()):
        main([*map(str, words), *as_words(options), "--format=json", f"--output={output}"])
    assert output.exists(), (words, options, said.getvalue())
    return json.loads(output.read_text(), parse_float=Decimal)


def as_view(name, options):
    window = parse_window(options["window"]) if "window" in options else None
    query = Query(**without(options, *SCOPE))
    return View(name=name, query=query, window=window, level=options.get("level"), total="total" in options)


def other_view(question):
    """The question as changes to a view with the default query."""
    return without(question, "total") | {"view": "chain" if "total" in question else "stores"}


# The interfaces


def check_library(seed, folder):
    case = random_case(seed)
    orders, options = write_files(case, folder)
    batch = read(orders, **options, level="category", timed=True)
    together = Streams([as_view(*view) for view in case.views.items()])
    for first in range(0, len(batch), 50):
        together.add(batch[first : first + 50])
        for name in case.views:
            together.patterns(name, together.names(name)[0])
    for number, question in enumerate(case.questions):
        view, stream = as_view("", question), stream_of(question)
        require(case, question, "beside other views", of_result(together.patterns(f"v{number}", stream)))
        (alone := Streams([view])).add(batch)
        require(case, question, "alone", of_result(alone.patterns("", stream)))
        asked = Question(view="stores", query=view.query.given, window=view.window, level=view.level)
        asked = resolve(replace(asked, stream=question.get("stream"), total=view.total), together)
        found = together.miner(asked.view, asked.stream).snapshot().patterns()
        require(case, question, "of another view", of_result(found))
        if view.total:
            (miner := Miner()).add(batch)
            found = miner.at_level(view.level).within(view.window).mine(view.query)
            require(case, question, "of a miner", of_result(found))


def check_files(seed, folder):
    """`iihum mine` and `iihum serve`."""
    case = random_case(seed, questions=12)
    orders, options = write_files(case, folder)
    options |= {"config": write_config(case.views, folder)}
    with Process([*IIHUM, "serve", orders, "--port=0", *as_words(options)], folder) as server:
        for number, question in enumerate(case.questions):
            named = {"view": f"v{number}", "stream": stream_of(question)}
            for asked in (question | {"config": None}, named, other_view(question)):
                given = {name: value for name, value in (options | asked).items() if value is not None}
                require(case, question, asked, stated(command(folder, "mine", orders, **given)))
        check_server(case, client_of(server))


def check_server(case, client):
    for number, question in enumerate(case.questions):
        named = {"view": f"v{number}", "stream": stream_of(question)}
        for asked in named, *[other_view(question)] * can_change(case, question):
            require(case, question, ("HTTP", asked), stated(client.json("patterns", **asked)))
        first = stated(client.json("patterns", **named, top_k=1))[2]
        assert first == expected(case, question)[2][:1], question


def can_change(case, question):
    """Shards can agree on a time window, but not on a count."""
    spans_shards = case.sharding == "spread" or (case.sharding == "keyed" and "total" in question)
    return not (spans_shards and isinstance(as_view("", question).window, int))


def check_group(seed, sharding, shop):
    """`iihum run`, `iihum ask` and `iihum serve`, on a real broker, with a change of the catalog."""
    case, folder, catalog = random_case(seed, sharding), shop.folder, f"{shop.group}-catalog"
    options = {"config": write_config(case.views, folder), "catalog_topic": catalog}
    options |= {"stream_field": "store"} if sharding == "plain" else {sharding: True}
    shop.create(catalog, config={"cleanup.policy": "compact"})
    shop.send_keyed(random_case(seed + 1).catalog.items(), catalog)
    shop.create(partitions=1 if sharding == "plain" else 3)
    shop.send_keyed(
        (one.order if sharding == "spread" else one.stream, as_json(one)) for one in case.messages
    )
    server = shop.start("serve", "--port", 0)
    shop.worker(*as_words(options))
    client, group = client_of(server), {"brokers": shop.address, "group": shop.group}
    shop.wait_until(lambda: client.json("status")["offsets"] == shop.ends(), "every order")
    shop.send_keyed(case.catalog.items(), catalog)
    for number, question in enumerate(case.questions):
        require_published(case, question, shop, f"{shop.output}.v{number}")

    def is_served():
        with suppress(AssertionError):  # until every shard has the catalog, and the server has heard of it
            return check_server(case, client) is None

    try:
        shop.wait_until(is_served, "the catalog")
    except AssertionError:
        check_server(case, client)  # which says how they differ
    for number, question in enumerate(case.questions):
        named = {"view": f"v{number}", "stream": stream_of(question)}
        for asked in named, *[other_view(question)] * can_change(case, question):
            require(case, question, ("ask", asked), stated(command(folder, "ask", **group, **asked)))


def require_published(case, question, shop, topic):
    def latest():
        sets = [one for one in whole_sets(shop.read(topic)) if one["stream"] == stream_of(question)]
        return stated(sets[-1]) if sets else None

    wanted = expected(case, question)
    with suppress(AssertionError):  # `require` then says how they differ
        shop.wait_until(lambda: latest() == wanted, "the set")
    require(case, question, "run", latest())
