import random
from difflib import get_close_matches

from hardware_mcp.model.errors import suggest


def test_the_nearest_of_many_like_names_is_suggested():
    slots = [f"store/{number}" for number in range(1, 1001)]
    assert suggest("stores/123", slots).startswith("Did you mean store/123? Valid: store/1, store/10, ")
    assert suggest("heater", slots).startswith("Valid: ")


def test_the_suggestion_is_that_of_comparing_every_name_in_full():
    chance = random.Random(0)
    for _ in range(300):
        given, *names = ("".join(chance.choices("abc1", k=chance.randint(1, 7))) for _ in range(12))
        nearest = get_close_matches(given, names, n=1)
        assert suggest(given, names).startswith(f"Did you mean {nearest[0]}? " if nearest else "Valid: ")
