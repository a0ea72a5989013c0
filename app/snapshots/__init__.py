"""What a workspace held at moments of a run."""

from ._damaged import damaged_stores
from ._listing import UNKNOWN, Entry, Listing, agree, differences, has_same_content, is_below, parents
from ._snapshots import Snapshots, expire_snapshots, forget_runs
from ._store import MissingSnapshot, Store, check_the_store, with_store
from ._writing import DAMAGED, Gaps, contents_of, write_entry, write_out
