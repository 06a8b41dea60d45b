from datetime import datetime

import pandas as pd
import pytest

from wildmatch import InputError
from wildmatch.io.dates import parse_dates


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
