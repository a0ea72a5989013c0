"""A plan as a TOML file, with inputs."""

from ._expect import Expected, ExpectedColumn, ExpectedTable
from ._format import (
    CODE_ARGUMENTS,
    SavedCall,
    SavedStep,
    Tested,
    Workflow,
    escaped,
    filled,
    load,
    name_of,
    parse,
    with_data_changed,
    workflow_of,
)
from ._given_files import inputs_with_files
from ._inputs import Input, files_at, require_path
from ._known import KnownWorkflow, known_workflows, workflow_named
from ._periods import MONTHS, Mention, Period, months_later, periods_in, read_period, relative_period
from ._store import Case, CaseFacts, Version, WorkflowStore
from ._writing import text_of, with_findings, with_id, with_new_calls
