"""Text in a column of features. Each expected value is written out here, or was formatted by Python."""

import numpy as np
import pandas as pd
import pytest

from wmp_torch.inputs.frames import read_frame

GAP = np.nan


def read(cells):
    return read_frame(pd.DataFrame({"value": cells}), "x")


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


FORMS = {
    "plain": lambda value: f"{value:.2f}",
    "exponent": lambda value: f"{value:.9E}",
    "thousands": lambda value: f"{value:,.2f}",
    "decimal comma": lambda value: swapped(f"{value:.2f}"),
    "points and comma": lambda value: swapped(f"{value:,.2f}"),
    "spaces and comma": lambda value: swapped(f"{value:,.2f}").replace(".", "\u202f"),
    "apostrophes": lambda value: "CHF " + f"{value:,.2f}".replace(",", "'"),
    "rupees": lambda value: f"Rs. {value:,.2f}",
    "dollars": lambda value: f"{'-' * (value < 0)}${abs(value):,.2f}",
    "dollars, then the sign": lambda value: f"${value:.2f}",
    "euros": lambda value: swapped(f"{value:,.2f}\u00a0€"),
    "accounting": lambda value: f"({-value:,.2f})" if value < 0 else f" {value:,.2f} ",
    "typeset minus": lambda value: f"{value:+.2f}".replace("-", "−"),
    "percent": lambda value: f"{100 * value:.0f}%",
    "unit": lambda value: f"{value:.2f} kg",
    "full width": lambda value: f"{value:.2f}".replace("1", "１"),
}


@pytest.mark.parametrize("form", FORMS)
def test_numbers_are_read_back_however_they_were_formatted(form):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=60) * 10.0 ** rng.integers(7, size=60)).round(2)
    gaps = ["", ".", "n/a", "NULL", "-", None]
    features = read([FORMS[form](value) for value in values.tolist()] + gaps)
    assert not features.categories
    np.testing.assert_allclose(features.values[:, 0], [*values, *[GAP] * len(gaps)], rtol=1e-6)


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["1.125", "7"], [1.125, 7]),
        (["1,200", "35,000"], [1200, 35000]),
        (["1,200", "7", "1,000,000"], [1200, 7, 1e6]),
        (["1,200", "7", "0,5"], [1.2, 7, 0.5]),
        (["12,34,567", "8"], [1234567, 8]),
        (["$5", "0"], [5, 0]),
        ([1.5, "2", "?"], [1.5, 2, GAP]),
        (["3", *["unknown"] * 5], [3, *[GAP] * 5]),
    ],
)
def test_a_column_settles_its_own_marks(cells, expected):
    np.testing.assert_allclose(read(cells).values[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S+00:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_dates_are_read_back_however_they_were_formatted(form):
    days = np.r_[123, np.random.default_rng(0).integers(20_000, size=40)] + 0.75 * (":" in form)
    times = pd.Timestamp("1970-01-01") + pd.to_timedelta(days, "D")
    features = read([*times.strftime(form), "n/a"])
    assert features.names == ("value", "value (weekday)", "value (hour)")
    np.testing.assert_array_equal(features.values[:, 0], [*days, GAP])


def test_times_of_day_months_and_far_dates():
    assert read(["06:00", "18:00:00"]).values[:, 0].tolist() == [0.25, 0.75]
    assert read(["1970-02", "1971-01"]).values[:, 0].tolist() == [31, 365]
    assert read(["1970-01-01", "9999-12-31"]).values[:, 0].tolist() == [0, 2932896]


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd", "3rd", "3rd"],
        ["18-24", "25-34", "65+"],
        ["A1", "A2", "B1"],
        ["3A", "4B", "5C"],
        ["10.0.0.1", "192.168.0.7"],
        ["May", "June", "March"],
        ["red", "blue", "7"],
        ["NA", "EU"],
    ],
)
def test_other_text_is_a_category(cells):
    features = read(cells)
    assert [features.categories[0][int(code)] for code in features.values[:, 0]] == cells


@pytest.mark.parametrize(
    "cells, message",
    [
        (["1", "2", "about 3"], "'about 3' is not a number"),
        (["1,200", "7"], "'1,200' could be 1200 or 1.2"),
        (["1.5", "2.5", "2,5"], "'2,5' is not a number"),
        (["$5", "€5"], r"'€5' is in another unit than '\$5'"),
        (["900", "12k", "800"], "'12k' is in another unit than '900'"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' could have its day or its month first"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], "'2024-02-30' is not a date"),
        (["1/31/24", "2/28/24"], "'1/31/24' is not a date"),
        ([[1, 2], [3]], r"'\[3\]' is not a vector of 2 numbers"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(cells, message):
    with pytest.raises(ValueError, match=rf"x\['value'\]: {message}.*'category'"):
        read(cells)


def test_categories_in_two_cases_are_one_unless_they_have_that_type():
    cells = ["Lyon", "LYON", "Graz", "Lyon ", "Lyon", None]
    features = read(cells)
    assert features.categories == {0: ("Graz", "Lyon")}
    np.testing.assert_array_equal(features.values[:, 0], [1, 1, 0, 1, 1, GAP])
    assert features.notes == ("x: in 'value', 'LYON' counts as 'Lyon'; such cells: 2",)
    assert len(read(pd.Categorical(cells)).categories[0]) == 4
