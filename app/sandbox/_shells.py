"""How to talk to bash and to PowerShell.

After each command a shell reports its exit code, folder and environment, with NUL between them,
so that a new shell can take over where a lost one stood.
"""

import base64
import shlex
import sys
from typing import Protocol

from ..exceptions import ToolError
from ._process import REDIRECT_STDIN
from ._programs import find_program


class Shell(Protocol):
    def persistent(self) -> list[str]: ...

    def once(self, command: str) -> list[str]: ...

    def message(self, command: str, marker: str) -> bytes: ...

    def export(self, name: str, value: str) -> str: ...

    def enter(self, folder: str, or_exit: bool = True) -> str:
        """A command that changes to the folder, or else ends the shell. Without `or_exit`, it sets off no trap."""

    def disarm(self) -> str:
        """A command that turns off what would run by itself, and prints a word if there was any.

        Its text goes into the variable traps_before_undo.
        """

    def strictly(self, command: str) -> str:
        """The command, made to fail on a variable that is not set."""

    def variable(self, name: str) -> str:
        """How a command reads an environment variable."""

    def watched(self, command: str, strict: bool = False) -> str:
        """The command, made to mark the failures inside it for `take_marks`. If `strict`, it may stop at the first."""

    def as_check(self, command: str, strict: bool) -> str:
        """The command, watched, for a shell of its own. If `strict`, it may stop at a line that fails."""


def native_shell() -> Shell:
    return PowerShell() if sys.platform == "win32" else BourneShell()


def _program(*names: str) -> str:
    if found := next(filter(None, map(find_program, names)), None):
        return found
    raise ToolError(f"{names[0]} is not installed here. Use python_execute instead.")


# Commands write to a saved descriptor, so that `exec >file` or `set -x` cannot disturb the reports.
# The loop is joined into one line, so that bash's messages count the lines of the command alone.
_BASH_LOOP = r"""
exec 219>&1 >/dev/null 2>&1; _built_in=" $(builtin echo $(builtin compgen -v)) PIPESTATUS BASH_REMATCH FUNCNAME ";
_built_in+="_ _built_in _marker _command _once _code _name ";
while IFS= builtin read -r -d '' _marker && IFS= builtin read -r -d '' _command; do
    for _once in 1; do builtin eval "$_command" </dev/null >&219 2>&219 219>&-; done;
    _code=$?; builtin set +euxv;
    {
        builtin printf '%s%s\0%s\0' "$_marker" "$_code" "$PWD";
        while IFS= builtin read -r _name; do builtin printf '%s=%s\0' "$_name" "${!_name}"; done
            <<< "$(builtin compgen -e)";
        while IFS= builtin read -r _name; do
            [[ $_name == _watch_* || $_built_in == *" $_name "* ]] || builtin printf '%s\0' "$_name";
        done <<< "$(builtin compgen -v)";
        (($#)) && builtin printf '_arguments\0';
        builtin printf %s "$_marker";
    } >&219;
done
""".replace("\n", " ")

# These traps see what `set -e -o pipefail` would stop at. pipefail itself is no use: it changes which way `if` and
# `&&` go, also where `head` or `grep -q` merely stopped reading. As under those options, a failure within $(...)
# counts only in a pipe whose result is assigned. Each trap passes $_ last, which keeps its value.
# A pipe is judged as the next command starts, so one is added to the job, unless an open here-document would take it.
# A subshell with traps cannot become its last program, which `kill $!` relies on, so such a job's are not watched.
_BASH_WATCH = r"""
_watch_mark() { builtin printf '\037swallowed %s %s %s\n' "$1" "$_watch_line" "$2" >&218 || :; };
_watch_error() { if [[ $_watch_for == all ]]; then _watch_mark exit "$1"; fi; };
_watch_next() {
    local IFS=' '; local _codes="${*:2:$#-2}" _code;
    if [[ $_watch_depth != "$BASH_SUBSHELL" ]]; then
        _watch_depth=$BASH_SUBSHELL; builtin trap : EXIT;
        case $_watch_command in *'$('* | *'`'* | *'<('*)
            if [[ /dev/fd/1 -ef /dev/fd/218 ]]; then :;
            elif [[ ${_watch_command%%[ \$]*} == *=* && $_watch_for != none ]];
            then _watch_for=pipes; else _watch_for=none; fi;;
        esac;
    fi;
    if [[ $_codes != "$_watch_codes" && $_codes == *' 0' && $_watch_for != none ]]; then
        for _code in $_codes; do if [[ $_code != 0 ]]; then _watch_mark pipe "$_code"; fi; done;
    fi;
    _watch_codes=$_codes _watch_command=$BASH_COMMAND;
    if [[ ${#FUNCNAME[@]} == 1 && $_watch_for == all ]]; then _watch_line=$1; fi;
    case $BASH_COMMAND in trap*ERR*) builtin set +E;; esac;
};
_watch_end() { return "$_watch_exit"; };
_watch_for=all _watch_depth=$BASH_SUBSHELL _watch_line=0 _watch_codes= _watch_command= _watch_exit=;
if (builtin eval $'set -n\n{ :; '"$_watch_job"$'\n}') 2>/dev/null;
then _watch_job+=$'\n\n{ _watch_exit=$?; } 2>/dev/null'; fi;
if [[ -z $(builtin trap -p ERR DEBUG) ]]; then
    if [[ $_watch_job != *'$!'* ]]; then builtin set -ET; fi;
    builtin trap '{ _watch_error "$?" "$_"; } 2>/dev/null' ERR;
    builtin trap '{ _watch_next "$LINENO" "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG;
fi;
builtin eval "$_watch_job";
{
    _watch_exit=${_watch_exit:-$?};
    case $(builtin trap -p DEBUG) in *_watch_*) builtin trap - DEBUG; builtin set +ET;; esac;
    case $(builtin trap -p ERR) in *_watch_*) builtin trap - ERR;; esac;
    _watch_end;
} 2>/dev/null;
""".replace("\n", " ")


class BourneShell:
    def persistent(self) -> list[str]:
        return [_program("bash"), "-c", _BASH_LOOP, "bash"]

    def once(self, command: str) -> list[str]:
        return [_program("bash"), "-c", f"exec </dev/null; {command}", "bash"]

    def message(self, command: str, marker: str) -> bytes:
        return f"{marker}\0{command}\0".encode(errors="replace")

    def export(self, name: str, value: str) -> str:
        return f"export {name}={shlex.quote(value)}"

    def enter(self, folder: str, or_exit: bool = True) -> str:
        otherwise = "exit" if or_exit else ":"
        return f"_watch_before=$OLDPWD; builtin cd -- {shlex.quote(folder)} || {otherwise}; OLDPWD=$_watch_before"

    def disarm(self) -> str:
        return (
            "_watch_traps=$(builtin trap -p); builtin trap - DEBUG ERR RETURN EXIT {1..31}; "
            "if [[ $_watch_traps ]]; then traps_before_undo+=$_watch_traps$'\\n'; builtin echo disarmed; fi"
        )

    def strictly(self, command: str) -> str:
        return f"set -u; {command}"

    def variable(self, name: str) -> str:
        return f"${name}"

    def watched(self, command: str, strict: bool = False) -> str:
        command = f"set -e; {command}" if strict else command
        on_one_line = r"$'\n'".join(map(shlex.quote, command.split("\n")))  # or bash would miscount its lines
        return f"_watch_job={on_one_line}; {{ {_BASH_WATCH} }} 218>&1"

    def as_check(self, command: str, strict: bool) -> str:
        # With a buffer, Python has written a short output before its reader can leave.
        return self.watched(f"unset PYTHONUNBUFFERED; {command}" if strict else command, strict)


# Windows PowerShell 5.1 counts a program that writes to stderr as failed, whatever its exit code.
_POWERSHELL_LOOP = r"""
$ProgressPreference = 'SilentlyContinue'
$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)
$_jobs = [IO.StreamReader]::new([IO.Pipes.AnonymousPipeClientStream]::new('In', $env:SUREHAND_JOBS))
$env:SUREHAND_JOBS = $null
function _is_stderr($record) { $record.FullyQualifiedErrorId -like 'NativeCommandError*' }
function _mark($kind, $line, $detail) { [Console]::Out.Write("$([char]31)swallowed $kind $([int]$line) $detail`n") }
while ($null -ne ($_job = $_jobs.ReadLine())) {
    $_marker, $_command = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($_job)) -split "`n", 2
    $global:LASTEXITCODE = 0; $_code = 0; $_watch = $null; $_is_check = $false; $_said_false = $false
    try {
        do {
            . ([ScriptBlock]::Create($_command + "`n`$_code = [int](-not `$?)")) *>&1 |
                ForEach-Object {
                    if ($_is_check -and $_ -is [bool] -and -not $_) { $_said_false = $true }
                    if ($_ -isnot [Management.Automation.ErrorRecord]) { return $_ }
                    if ($_watch -and -not (_is_stderr $_)) {
                        _mark error $_.InvocationInfo.ScriptLineNumber ("$_" -replace '\s+', ' ')
                    }
                    "$_"
                } |
                Out-String -Stream -Width 200 | ForEach-Object { [Console]::Out.WriteLine($_) }
        } while ($false)
        if ($_code -and -not $LASTEXITCODE -and $Error.Count -and (_is_stderr $Error[0])) { $_code = 0 }
    } catch { [Console]::Out.WriteLine("$_"); $_code = 1 }
    if ($_watch) { Remove-PSBreakpoint $_watch }
    if ($_said_false) { $_code = 1 }
    if ($_code -and $LASTEXITCODE) { $_code = $LASTEXITCODE }
    $ErrorActionPreference = 'Continue'
    $_state = @($_code, $PWD.ProviderPath) + @(Get-ChildItem env: | ForEach-Object { "$($_.Name)=$($_.Value)" })
    [Console]::Out.Write($_marker + ($_state -join "`0") + $_marker); [Console]::Out.Flush()
}
"""
_POWERSHELL_WATCH = (
    "$_watch = Set-PSBreakpoint -Variable LASTEXITCODE -Mode Write -Action "
    "{ if ($global:LASTEXITCODE) { _mark exit (Get-PSCallStack)[1].ScriptLineNumber $global:LASTEXITCODE } }"
)


class PowerShell:
    def persistent(self) -> list[str]:
        return self.once(_POWERSHELL_LOOP)

    def once(self, command: str) -> list[str]:
        encoded = base64.b64encode(command.encode("utf-16-le", "replace")).decode()
        flags = ["-NoLogo", "-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-EncodedCommand"]
        return [*REDIRECT_STDIN, _program("pwsh", "powershell"), *flags, encoded]

    def message(self, command: str, marker: str) -> bytes:
        return base64.b64encode(f"{marker}\n{command}".encode(errors="replace")) + b"\n"

    def export(self, name: str, value: str) -> str:
        return f"$env:{name} = {self._literal(value)}"

    def enter(self, folder: str, or_exit: bool = True) -> str:
        change = f"Set-Location -LiteralPath ({self._literal(folder)}) -ErrorAction Stop"
        return f"try {{ {change} }} catch {{ {'[Environment]::Exit(1)' if or_exit else ''} }}"

    def disarm(self) -> str:
        return (
            "Get-EventSubscriber -Force | Where-Object Action | ForEach-Object { "
            '$traps_before_undo += "$($_.SourceIdentifier): $($_.Action.Command)`n"; '
            "Unregister-Event -SubscriptionId $_.SubscriptionId -Force; 'disarmed' }"
        )

    def _literal(self, text: str) -> str:
        encoded = base64.b64encode(text.encode(errors="replace")).decode()
        return f"[Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('{encoded}'))"

    def strictly(self, command: str) -> str:
        return f"Set-StrictMode -Version 1; try {{ {command}\n}} finally {{ Set-StrictMode -Off }}"

    def variable(self, name: str) -> str:
        return f"$env:{name}"

    def watched(self, command: str, strict: bool = False) -> str:
        return f"{_POWERSHELL_WATCH}; {command}"

    def as_check(self, command: str, strict: bool) -> str:
        # $ErrorActionPreference = 'Stop' would make 5.1 stop at any line on stderr, so even a strict check runs on.
        return self.watched(f"$_is_check = $true; {command}")
