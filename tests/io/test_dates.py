import re
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from wildmatch import InputError
from wildmatch.io.dates import parse_dates, swapped_dates, with_years_in_full
from wildmatch.io.time_zones import in_zone


def parsed(*cells, day_first=None):
    return list(parse_dates(pd.Series(cells, range(2, 2 + len(cells))), day_first, "t.csv"))


@pytest.mark.parametrize(
    "cell",
    [
        *("2014-07-14", "2014/7/14", "20140714", "14.07.2014", "14. 7. 2014", "14/07/14"),
        *("7/14/2014", "14 Jul 2014", "14-Jul-14", "July 14, 2014", "41834"),
    ],
)
def test_days(cell):
    assert parsed(cell) == [datetime(2014, 7, 14)]


@pytest.mark.parametrize(
    "cell", ["2014:07:14 18:00:00", "2014-07-14T18:00:00+02:00", "7/14/2014 6:00 PM", "41834.75"]
)
def test_times(cell):
    assert parsed(cell) == [datetime(2014, 7, 14, 18)]


def test_one_order_serves_the_whole_column():
    assert parsed("01/02/2014", "14/07/2014")[0] == datetime(2014, 2, 1)
    assert parsed("01/02/2014", "7/14/2014")[0] == datetime(2014, 1, 2)
    assert parsed("01/02/2014", day_first=False) == [datetime(2014, 1, 2)]


@pytest.mark.parametrize("cells", [["", "01/02/2014"], ["NA", "14/07/2014", "7/14/2014"]])
def test_an_order_is_never_guessed(cells):
    with pytest.raises(InputError, match=r"t\.csv, row 3.*--day-first or --month-first"):
        parsed(*cells)


@pytest.mark.parametrize("cell", ["soon", "July 2014", "2014", "31/02/2014", "07/14/2014 10:00"])
def test_what_is_no_date_is_refused(cell):
    with pytest.raises(InputError, match="row 2"):
        parsed(cell, day_first=True)


def column(*cells):
    return pd.Series(cells, range(2, 2 + len(cells)), object)


@pytest.mark.parametrize(
    "cells",
    [["21-04-01"], ["21/04/01", "21/04/13"], ["01.04.21", "13.04.21", "05.04.30"], ["04-04-21"]],
)
def test_a_short_year_could_be_at_either_end(cells):
    with pytest.raises(InputError, match=r"row 2.*the year comes first.*--year-first"):
        parsed(*cells)


@pytest.mark.parametrize(
    "cells",
    [
        [f"21-04-{day:02}" for day in range(1, 9)],
        [f"{day:02}-04-21" for day in (1, *range(13, 20))],
        ["1/4/21", "13/4/21"],
        ["04/01/21", "04/13/21"],
        ["21.04.01 10:00", "99.04.01"],
    ],
)
def test_a_short_year_is_placed_where_only_one_reading_makes_sense(cells):
    assert parsed(*cells)[0].date() == date(2021, 4, 1)


def test_a_flag_places_a_short_year():
    assert parsed("21-04-01", day_first=True) == [datetime(2001, 4, 21)]
    assert list(with_years_in_full(column("21-04-01 10:00", "", "2021-04-02"), True)) == [
        *("2021-04-01 10:00", "", "2021-04-02")
    ]


LATE = [14, 17, 25, 28]


@pytest.mark.parametrize(
    "cells",
    [
        ["2021-09-04 00:00:00", "25/04/2021"],
        ["44443", "4/25/2021"],
        ["2021-09-04", "2021-01-04", "2021-11-04", "2021-04-07", "2021-04-14", "2021-04-17"],
        [*(f"2021-{day:02}-04" for day in (9, 3, 5, 11)), *(f"2021-04-{day}" for day in LATE)],
    ],
)
def test_half_swapped_dates_are_found(cells):
    said = swapped_dates(column(*cells), None, "t.xlsx")
    assert re.search(r"t\.xlsx, row 2: the date 2021-09-04 .* probably 2021-04-09", said)


@pytest.mark.parametrize(
    "cells",
    [
        ["2021-04-09", "25/04/2021"],
        ["2021-09-03", "25/04/2021"],
        ["2021-09-04", *(f"2021-04-{day}" for day in LATE)],
        [f"2021-{month:02}-04" for month in range(1, 13)],
        ["03/04/2021", "09/04/2021", "25/04/2021", "soon"],
    ],
)
def test_other_dates_are_not_taken_for_swapped(cells):
    assert not swapped_dates(column(*cells), None, "t.csv")


def test_surveys_drawn_at_random_are_seldom_taken_for_swapped():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        days = random.integers(random.choice([30, 90, 365]), size=random.integers(3, 12))
        dates = np.datetime64("2021-01-01") + random.integers(365) + days
        alarms += bool(swapped_dates(column(*map(str, dates)), None, "t.csv"))
    assert not alarms


@pytest.mark.parametrize(
    ("cell", "zone", "local"),
    [
        ("2021-04-07T23:30:00Z", "Asia/Bangkok", "2021-04-08T06:30:00+07:00"),
        ("2021-04-07 23:30:00.5 UTC", "-03:30", "2021-04-07T20:00:00.500000-03:30"),
        ("2021-01-07 23:30:00+00", "Europe/Prague", "2021-01-08T00:30:00+01:00"),
        ("27/07/2021 23:30+0100", "Europe/Prague", "2021-07-28T00:30:00+02:00"),
        ("2021-04-07 23:30", "UTC+7", "2021-04-07 23:30"),
        ("2021-04-07", "UTC+7", "2021-04-07"),
    ],
)
def test_a_time_with_an_offset_becomes_the_sites(cell, zone, local):
    assert list(in_zone(column(cell, ""), zone, None, "t.csv")) == [local, ""]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "+99", "", "../etc", "Asia"])
def test_an_unknown_time_zone(zone):
    with pytest.raises(InputError, match="Africa/Nairobi"):
        in_zone(column("2021-04-07"), zone, None, "t.csv")
