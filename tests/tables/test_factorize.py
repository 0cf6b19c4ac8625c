import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from wmp_torch.tables import column, factorize


@pytest.mark.parametrize("seed", range(6))
def test_codes_are_those_of_a_dict(monkeypatch, seed):
    monkeypatch.setattr(factorize, "PIECE", 777)
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(["a", "b", "é", "\0", "a" * 40], rng.integers(8))) for _ in range(10 ** (seed % 3 + 2))]
    cells = [words[i] for i in rng.integers(len(words), size=20_000)]
    strings = pa.chunked_array([cells[:5], [], cells[5:9000], [""], cells[9000:]], pa.string()).slice(7)
    codes, distinct = factorize.factorize(strings)
    distinct.validate(full=True)
    assert distinct.to_pylist() == list(dict.fromkeys(strings.to_pylist()))
    assert distinct.take(codes).to_pylist() == strings.to_pylist()


def test_strings_whose_hashes_collide_stay_distinct(monkeypatch):
    """Among 400,000 strings of one length, some 37 pairs share all 31 bits of a hash."""
    monkeypatch.setattr(column, "LONG_COLUMN", 0)
    numbers = pd.Series(np.random.default_rng(0).choice(9 * 10**11, 400_000, replace=False) + 10**11)
    read = column.Column.of_text(pa.chunked_array([pa.array("n" + numbers.astype(str), pa.string())] * 2))
    assert np.array_equal(read.codes, np.tile(np.arange(400_000), 2))
