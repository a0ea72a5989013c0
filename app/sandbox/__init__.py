"""Where the agent's code runs. Nothing here is public."""

from ._backend import Host, backend_for, helper_environment, is_isolated, sandbox_status
from ._bubblewrap import keep_sandboxes
from ._channel import StopCode, off_the_clock, serving
from ._mounts import ownership_advice, sandbox_can_access
from ._output import Output, as_text
from ._persistent import JobResult
from ._process import GUARD, Process, wait_for_any
from ._programs import find_program, is_protected, protect_this_process, users_environment, without_workspaces
from ._python import PersistentPython
from ._shell import CheckShell, PersistentShell, exit_code_of, watching_shells
from ._shells import PowerShell, native_shell
