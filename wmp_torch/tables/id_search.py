"""Which columns of a table could be its ids, by their values and their names."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from wmp_torch.inputs.unknown import NUMBER
from wmp_torch.tables import formulas
from wmp_torch.tables.column import Column
from wmp_torch.tables.header import LISTS
from wmp_torch.tables.nodes import Nodes
from wmp_torch.tables.options import Options, named_columns
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import LABEL, NODE, is_named

_WHOLE = r"^(-?\d+)?$"
_HEAD_ROWS = 1000


def unescaped(sheet: Sheet, position: int, nodes: Nodes | None) -> Column:
    """Without the apostrophes that keep a spreadsheet from running an id, where they are not part of it."""
    ids = sheet[position]
    restored = replace(ids, text=formulas.unescape(ids.text)) if ids.originals is None else ids
    if restored.text == ids.text:
        return ids
    gain = nodes.count(restored) - nodes.count(ids) if nodes else 0
    return restored if gain > 0 or (gain == 0 and sheet.is_predictions) else ids


class IdSearch:
    """Text does not name nodes by chance. Whole numbers may: counts, classes and row numbers often do."""

    def __init__(self, sheet: Sheet, options: Options, nodes: Nodes, labelled: str | None) -> None:
        self.sheet = sheet
        self.nodes = nodes
        self.labelled = labelled
        taken = sheet.named(LABEL) + sheet.present(named_columns(options, sheet.names))
        # Wide tables are judged by their first rows.
        self.head = sheet.take(np.arange(min(len(sheet.rows), _HEAD_ROWS)))
        taken += self._flags() if options.multilabel and sheet.has_header else []
        self.free = [at for at in range(len(sheet.names)) if at not in taken] or [0]
        self.kinds = [nodes.kind_named(name) if sheet.has_header else None for name in sheet.names]
        self.named = sorted({*sheet.named_as_ids(), *(at for at in self.free if self.kinds[at])} - set(taken))
        self.data = sheet.data_columns()
        self.indexes = sorted(set(self.free) - set(self.data))
        self._found: dict[int, int] = {}

    def found(self, at: int) -> int:
        """How many different nodes a column holds."""
        if at not in self._found:
            self._found[at] = self.nodes.count(unescaped(self.sheet, at, self.nodes), self.kinds[at])
        return self._found[at]

    def fits(self, at: int) -> bool:
        """Whether most rows each name another node."""
        return 2 * self.found(at) > len(self.sheet.rows)

    def candidates(self) -> list[int]:
        """The columns that have the best claim to be the ids."""
        named = [at for at in self.named if self.found(at)]
        if any(map(self.fits, named)):
            return self._best(named)
        sure = [at for at in self.free if at not in self.named and self._is_beyond_chance(at)]
        # Gephi's column of titles is named Label.
        titles = (at for at in self.sheet.named(LABEL) if self._is_text(at) and self.fits(at))
        if sure := sure or ([] if named else list(titles)):
            return self._best(named + sure)
        # A column that is named as ids and mostly repeats may only refer to something else, as group_id does.
        if any(self._looks_like_ids(at) or self._is_plainly_named(at) for at in self.named):
            return self._best(named)
        return sorted({*named, *self._among_numbers()})

    def likeliest(self) -> int:
        """The column to speak of where there is no candidate."""
        return (self.named or [at for at in self.data if at in self.free] or self.free)[0]

    def nodes_beside(self, ids: int) -> list[int]:
        """The later columns of a text file that hold nodes, and that no header accounts for."""
        later = [at for at in range(ids + 1, len(self.sheet.names)) if not isinstance(self.sheet.cells[at], pd.Series)]
        if self.sheet.has_header:
            return [at for at in later if not self.sheet.names[at] and self.found(at)]
        return [at for at in later if at in self.free and self._is_text(at) and self.found(at)]

    def _flags(self) -> list[int]:
        """The columns of 0 and 1 that stand for targets, though those numbers are nodes too."""
        others = set(self.sheet.data_columns()) - set(self.sheet.named_as_ids())
        return [at for at in others if self.head[at].matches("^[01]?$").all()]

    def _best(self, holders: list[int]) -> list[int]:
        """By kind, then by far more nodes, then by name."""
        others = [at for at in holders if self.labelled is not None and self.kinds[at] not in (self.labelled, None)]
        own = [at for at in holders if at not in others]
        # A table of devices may name each one's account, and a table of accounts each one's device.
        own_values, other_values = (max((len(self.sheet[at].text) for at in part), default=0) for part in (own, others))
        holders = own if own_values >= other_values else others
        most = max(map(self.found, holders), default=0)
        holders = [at for at in holders if 2 * self.found(at) > most]
        named = [at for at in holders if at in self.named]
        return list(filter(self._is_plainly_named, named)) or named or holders

    def _among_numbers(self) -> list[int]:
        """The index, the first column, and any other whose values are all different and mostly nodes."""
        indexes = [at for at in self.indexes if self.found(at)]
        if self.indexes and len(self.data) == 1 and self.sheet.role not in LISTS:
            return indexes
        first = [at for at in self.data[:1] if at in self.free]
        holders = [at for at in first if self.found(at)]
        if not holders and any(map(self._looks_like_ids, first)):
            return [at for at in indexes if not self._rises(at)]
        # Without a header, a table begins with its ids. A list may hold them side by side.
        if self.sheet.has_header or self.sheet.role in LISTS or not holders:
            least = max(map(self.found, holders), default=0)
            others = [at for at in self.data[1:] if at in self.free and self._is_distinct(at)]
            holders += [at for at in others if self.fits(at) and self.found(at) >= least]
        holders += [at for at in indexes if holders or self._is_complete(at) or not self._is_row_numbers(at)]
        holders = [at for at in holders if not any(self._gives_way(at, other) for other in holders if other != at)]
        return list(filter(self.fits, holders)) if any(map(self._is_complete, holders)) else holders

    def _gives_way(self, at: int, other: int) -> bool:
        """An index that only rises is row numbers, or what a filter left of them. Different numbers beat it."""
        if at not in self.indexes or not self._rises(at) or not self._is_distinct(other):
            return False
        if self._is_complete(at):
            return self.found(other) >= self.found(at) and not self._is_row_numbers(other)
        return self.fits(other) and (self._is_row_numbers(at) or not self._is_row_numbers(other))

    def _rises(self, at: int) -> bool:
        return bool((np.diff(self._numbers(at)) > 0).all())

    def _is_row_numbers(self, at: int) -> bool:
        numbers = self._numbers(at)
        return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())

    def _is_beyond_chance(self, at: int) -> bool:
        """Text that holds a node, or numbers that are mostly nodes while the numbers after them are not."""
        if self._is_text(at):
            return self.found(at) > 0
        if not self._looks_like_ids(at) or not self.fits(at):
            return False
        following = Column.of_values(pd.Index(self._numbers(at) + 1))
        return len(following.text) > 2 and 4 * self.nodes.count(following) < len(following.text)

    def _is_complete(self, at: int) -> bool:
        """Whether it lists every node of a kind."""
        return self.fits(at) and self.found(at) >= min(len(nodes.text) for nodes in self.nodes.columns(self.labelled))

    def _is_plainly_named(self, at: int) -> bool:
        return self.kinds[at] is not None or is_named(self.sheet.names[at], NODE)

    def _looks_like_ids(self, at: int) -> bool:
        """Text or whole numbers, mostly different."""
        return 2 * len(self.head[at].text) > len(self.head[at]) and (self._is_text(at) or self._is_whole(at))

    def _is_distinct(self, at: int) -> bool:
        return len(self.head[at].text) == len(self.head[at]) and self._is_whole(at)

    def _is_text(self, at: int) -> bool:
        return not self.head[at].matches(f"^$|{NUMBER}").all()

    def _is_whole(self, at: int) -> bool:
        return bool(self.head[at].matches(_WHOLE).all())

    def _numbers(self, at: int) -> np.ndarray:
        """Of the first rows, with −1 for any cell that is no small whole number."""
        head = self.head[at]
        return pc.if_else(head.matches(r"^\d{1,18}$"), head.text, "-1").cast("int64").to_numpy()[head.codes]
