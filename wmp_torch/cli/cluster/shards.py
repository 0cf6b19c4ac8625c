"""A folder of Parquet shards, of which each rank reads an equal run of rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import dataset, parquet

from wmp_torch.graph.formats import MAX_NODES
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.sources import arrow_types, frame_sheet

_BATCH_ROWS = 1 << 18
_HEAD_ROWS = 1000


class Shards:
    """The rows of one Parquet file, or of all in a folder whose names do not begin with "." or "_"."""

    def __init__(self, path: Path, rank: int, size: int) -> None:
        if not path.exists():
            raise FileNotFoundError(f"{path}: no such file or folder")
        self.path, self._files = path, {}
        for name in sorted(dataset.dataset(path, pa.schema([]), "parquet").files):
            with _naming(name):
                footer = parquet.read_metadata(name)
            if footer.num_rows:
                self._files[name] = footer
        self.count = sum(footer.num_rows for footer in self._files.values())
        if not self.count:
            raise ValueError(f"{path}: there are no rows")
        self.mine = range(self.count * rank // size, self.count * (rank + 1) // size)

    @cached_property
    def head(self) -> Sheet:
        """The first rows, which are the same on every rank, to choose columns by."""
        name = next(iter(self._files))
        with _naming(name), parquet.ParquetFile(name) as file:
            # pandas saves the row numbers of a filtered frame as a column.
            columns = [column for column in file.schema_arrow.names if not column.startswith("__index_level_")]
            rows = pa.Table.from_batches(islice(file.iter_batches(_HEAD_ROWS, columns=columns), 1))
        return self.sheet(rows)

    def sheet(self, rows: pa.Table) -> Sheet:
        return frame_sheet(rows.to_pandas(ignore_metadata=True, types_mapper=arrow_types), str(self.path), False, 1)

    def ids(self, column: str, out: np.ndarray | None = None) -> np.ndarray:
        """This rank's cells of a column of node ids, as int32."""
        out = np.empty(len(self.mine), np.int32) if out is None else out
        for place, name, row, cells in self._batches(column):
            if not pa.types.is_integer(cells.type):
                raise ValueError(
                    f"{name}: the column {column!r} holds {cells.type}; under torchrun ids are integers, from 0 to n-1"
                )
            values = cells.to_numpy(zero_copy_only=False)
            _require((values >= 0) & (values < MAX_NODES), cells, name, row, f"a node id from 0 to {MAX_NODES - 1}")
            out[place : place + len(cells)] = values
        return out

    def numbers(self, column: str) -> np.ndarray:
        """This rank's cells of a column of finite numbers that are not negative."""
        out = np.empty(len(self.mine))
        for place, name, row, cells in self._batches(column):
            with _naming(name):
                values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            _require(np.isfinite(values) & (values >= 0), cells, name, row, f"a number from 0 up, as {column!r} needs")
            out[place : place + len(cells)] = values
        return out

    def values(self, column: str) -> pa.ChunkedArray:
        """This rank's cells of a column, in one type for all shards. NaN is a null."""
        with _naming(str(self.path)):
            schemas = (footer.schema.to_arrow_schema() for footer in self._files.values())
            kinds = [
                pa.schema([(column, _plain(schema.field(column).type))]) for schema in schemas if column in schema.names
            ]
            kind = pa.unify_schemas(kinds, promote_options="permissive")[0].type
            cells = pa.chunked_array([cells.cast(kind) for *_, cells in self._batches(column)], kind)
        return pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(kind) else cells

    def _batches(self, column: str) -> Iterator[tuple[int, str, int, pa.Array]]:
        """Runs of this rank's cells: their place in its share, their file and first row there, and the cells."""
        start = 0
        for name, footer in self._files.items():
            file_start = start
            for group in range(footer.num_row_groups):
                first, start = start, start + footer.row_group(group).num_rows
                if max(first, self.mine.start) >= min(start, self.mine.stop):
                    continue
                with _naming(name), parquet.ParquetFile(name, metadata=footer, buffer_size=1 << 20) as file:
                    if column not in file.schema_arrow.names:
                        raise ValueError(f"{name}: there is no column {column!r}, as there is in the first shard")
                    for batch in file.iter_batches(_BATCH_ROWS, [group], [column], use_threads=False):
                        low, high = max(first, self.mine.start), min(first + len(batch), self.mine.stop)
                        if low < high:
                            cells = batch[0].slice(low - first, high - low)
                            yield low - self.mine.start, name, low - file_start + 1, cells.cast(_plain(cells.type))
                        first += len(batch)
                        if first >= self.mine.stop:
                            break


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _require(good: np.ndarray, cells: pa.Array, name: str, first_row: int, expected: str) -> None:
    if not good.all():
        place = int(good.argmin())
        found = repr(cells[place].as_py()) if cells[place].is_valid else "an empty cell"
        raise ValueError(f"{name}, row {first_row + place}: {found} is not {expected}")


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name}: under torchrun tables are Parquet, and this one cannot be read ({error})") from None
