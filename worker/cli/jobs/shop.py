"""A made-up grocery shop whose orders never end, and whose promotions change what sells."""

import random
import secrets
from collections.abc import Iterator
from itertools import accumulate, count
from typing import NamedTuple

import orjson

_PRICES = {
    "apples": 2.20, "bacon": 3.60, "bananas": 1.10, "basil": 1.25, "beer": 5.50, "biscuits": 1.85,
    "bread": 2.90, "buns": 1.60, "burgers": 5.25, "butter": 2.45, "camembert": 3.95, "charcoal": 7.50,
    "chicken": 6.40, "chocolate": 2.30, "coffee": 6.90, "crackers": 1.70, "cream": 1.45, "crisps": 1.55,
    "croissants": 2.60, "curry paste": 2.75, "eggs": 2.80, "granola": 3.45, "grapes": 2.50, "jam": 2.95,
    "lemons": 0.95, "milk": 1.15, "nappies": 8.90, "olives": 2.65, "orange juice": 2.85, "parmesan": 4.60,
    "pasta": 1.40, "pesto": 2.95, "pizza": 4.50, "popcorn": 1.35, "prosecco": 8.50, "red wine": 9.20,
    "rice": 1.95, "salad": 1.50, "salmon": 7.80, "strawberries": 3.50, "tea": 2.70, "tomatoes": 1.75,
    "wipes": 1.90, "yogurt": 1.65,
}  # fmt: skip
_AISLES = {
    "Bakery": "biscuits, bread, buns, crackers, croissants",
    "Dairy": "butter, camembert, cream, eggs, milk, parmesan, yogurt",
    "Drinks": "beer, coffee, orange juice, prosecco, red wine, tea",
    "Household": "charcoal, nappies, wipes",
    "Meat and fish": "bacon, burgers, chicken, salmon",
    "Pantry": "curry paste, granola, jam, olives, pasta, pesto, pizza, rice",
    "Produce": "apples, bananas, basil, grapes, lemons, salad, strawberries, tomatoes",
    "Snacks": "chocolate, crisps, popcorn",
}
CATEGORIES = {good: aisle for aisle, goods in _AISLES.items() for good in goods.split(", ")}


class UsualBasket(NamedTuple):
    """Why someone comes in, and how often."""

    weight: float
    goods: tuple[str, ...]


_USUAL_BASKETS = [
    UsualBasket(14, ("bread", "butter", "jam")),
    UsualBasket(12, ("coffee", "milk", "croissants")),
    UsualBasket(11, ("pasta", "pesto", "parmesan", "basil")),
    UsualBasket(10, ("bacon", "eggs", "orange juice")),
    UsualBasket(10, ("tea", "biscuits", "milk")),
    UsualBasket(8, ("chicken", "rice", "curry paste")),
    UsualBasket(8, ("granola", "yogurt", "bananas")),
    UsualBasket(6, ("red wine", "camembert", "crackers", "grapes")),
    UsualBasket(6, ("pizza", "beer", "crisps")),
    UsualBasket(5, ("salmon", "lemons", "salad")),
    UsualBasket(4, ("nappies", "wipes")),
]
PROMOTIONS: dict[str, tuple[str, ...]] = {
    "Barbecue weekend": ("burgers", "buns", "charcoal"),
    "Summer party": ("strawberries", "cream", "prosecco"),
    "Film night": ("pizza", "popcorn", "chocolate"),
}
QUIET_ORDERS = 6_000  # before the first promotion
PROMOTION_ORDERS = 36_000  # for each one after that
_TAKE_UP = 0.3


def promotion_at(order: int) -> str | None:
    """The promotion that runs when this many orders have been placed."""
    turn = (order - QUIET_ORDERS) // PROMOTION_ORDERS
    return None if turn < 0 else list(PROMOTIONS)[turn % len(PROMOTIONS)]


def orders() -> Iterator[bytes]:
    """Input messages. Every run has the same baskets, under ids of its own."""
    chance, run, goods = random.Random(1), secrets.token_hex(4), list(_PRICES)
    weights = list(accumulate(basket.weight for basket in _USUAL_BASKETS))
    for number in count():
        promotion = promotion_at(number)
        if promotion and chance.random() < _TAKE_UP:
            wanted = PROMOTIONS[promotion]
        else:
            wanted = chance.choices(_USUAL_BASKETS, cum_weights=weights)[0].goods
        basket = [good for good in wanted if chance.random() < 0.8]
        basket += chance.choices(goods, k=chance.randint(1, 3))
        lines = [
            {"item": good, "quantity": chance.choice((1, 1, 1, 2)), "price": _PRICES[good]} for good in basket
        ]
        yield orjson.dumps({"id": f"{run}-{number}", "items": lines})
