import random
from datetime import UTC, datetime, timedelta

import pytest

from miner.batch import NO_TIME
from miner.common.times import parse_zone
from miner.formats.values.times import read_times

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
HALF_PAST_NINE = 1_798_882_200_000


@pytest.mark.parametrize(
    "value",
    [
        "2027-01-02T09:30:00Z",
        "2027-01-02t09:30:00z",
        "2027-01-02 09:30:00 UTC",
        " 2027-01-02T09:30:00.000999999Z\n",
        "2027-01-02T15:00:00+05:30",
        "2027-01-02T04:30:00-0500",
        "2027-01-02 04:30:00 -0500",
        "2027-01-02T10:30",
        "2027-01-02 10:30:00",
        "20270102T093000Z",
        1_798_882_200,
        1_798_882_200.0004,
        "1798882200",
        1_798_882_200_000,
        1_798_882_200_000_999,
        1_798_882_200_000_999_999,
        "1798882200000999999",
    ],
)
@pytest.mark.parametrize("beside", [[], [None, ""], ["2027-01-02T09:30:00Z", 5]])
def test_spellings_of_one_time(value, beside):
    times, faults = read_times([value, *beside], "time", parse_zone("Europe/Paris"))
    assert (times[0], faults) == (HALF_PAST_NINE, {})


@pytest.mark.parametrize(
    "value", ["2027-02-29T00:00:00Z", "now", "1/2/27", "0001-01-01", 1e19, -9e13, [], False]
)
def test_what_is_no_time(value):
    times, faults = read_times([None, value], "time", UTC)
    assert (times.tolist(), list(faults)) == ([NO_TIME] * 2, [1])


@pytest.mark.parametrize("name", ["UTC", "America/New_York", "Australia/Lord_Howe", "-03:30"])
def test_the_compiled_reader_agrees_with_the_standard_library(name):
    rng, zone = random.Random(name), parse_zone(name)
    texts = [
        f"2027-{day} {hour:02}:30:00" for day in ("03-14", "11-07", "04-04", "10-03") for hour in range(4)
    ]
    for _ in range(5_000):
        day = f"{rng.randint(1960, 2110)}-{rng.randint(0, 13):02}-{rng.choice([0, 1, *range(28, 33)]):02}"
        clock = f"{rng.randint(0, 23):02}:{rng.randint(0, 60):02}:{rng.randint(0, 60):02}"
        fraction = rng.choice(["", ".5", ".123", ".987654", ".123456789"])
        offset = rng.choice(["", "Z", "+01:00", "-09:30", "+0530", "-01", "+24:00", "+1:00", "X"])
        texts.append(f"{day}T{clock}{fraction}{offset}")

    def expected(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return NO_TIME
        return (moment.replace(tzinfo=moment.tzinfo or zone) - EPOCH) // timedelta(milliseconds=1)

    times, faults = read_times(texts, "time", zone)
    assert times.tolist() == list(map(expected, texts))
    assert sorted(faults) == [index for index, time in enumerate(times) if time == NO_TIME]
