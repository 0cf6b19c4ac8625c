"""Files and data frames in, the user's own ids and class names out."""

from wmp_torch.tables.job import apply_table, classify_table
from wmp_torch.tables.rank_job import rank_sets_table, rank_table

__all__ = ["apply_table", "classify_table", "rank_sets_table", "rank_table"]
