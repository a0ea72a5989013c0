"""Named secrets: their names, their hosts, and their values in the environment or the system's keyring."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ._disk import write_atomically
from ._secrets import SECRET_NAME, SHORTEST_PASSWORD, holds_password, remember_password
from ._threads import in_thread
from .config import config, home_folder, split_host
from .exceptions import ConfigError

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

MAX_VALUE_CHARACTERS = 10_000
_VARIABLE_PREFIX = "SUREHAND_SECRET_"
_SERVICE = "surehand"
_FORMAT = 1
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_tried_in_keyring: set[str] = set()


@dataclass(frozen=True)
class Secret:
    name: str
    value: str = field(repr=False)
    hosts: tuple[str, ...]

    def may_go_to(self, url: str) -> bool:
        return any(_matches(host, url) for host in self.hosts)

    def is_in(self, text: str) -> bool:
        return holds_password(text, self.value)

    def refusal(self, url: str) -> str:
        place = "://".join(urlsplit(url)[:2]) if "://" in url else url[:40]
        allowed = f"only to {', '.join(self.hosts)}" if self.hosts else "to no host"
        return (
            f"The secret {self.name} may go {allowed}, not to {re.sub('//.*@', '//', place)}. Only the user can change "
            f"that, with `hosts` under [secrets.{self.name}] in the config, where plain HTTP is written as http://HOST."
        )


def _matches(entry: str, url: str) -> bool:
    scheme, host, port = split_host(entry)
    try:
        parts = urlsplit(url.replace("\\", "/"))  # as browsers read it
        found = (parts.hostname or "").rstrip(".").encode("idna").decode()
        found_port = parts.port or (80 if parts.scheme == "http" else 443)
    except ValueError:
        return False
    allows_http = scheme == "http" or found in _LOOPBACK_HOSTS
    if not (parts.scheme == "https" or (parts.scheme == "http" and allows_http)) or port not in (None, found_port):
        return False
    return found.endswith(host[1:]) if host.startswith("*.") else found == host


def is_a_secrets_host(url: str) -> bool:
    return any(_matches(host, url) for settings in config.secrets.values() for host in settings.hosts)


def secret_names() -> list[str]:
    return sorted({*config.secrets, *_in_environment(), *names_in_keyring()})


def hosts_of(name: str) -> tuple[str, ...]:
    return tuple(settings.hosts) if (settings := config.secrets.get(name)) else ()


def variable_of(name: str) -> str:
    return _VARIABLE_PREFIX + name.upper()


def read_secret(name: str) -> Secret:
    """Blocks. Raises `ConfigError` with the remedy. The value is masked from now on."""
    if (name := name.lower()) not in (names := secret_names()):
        raise ConfigError(
            f"There is no secret {name[:64]}. The secrets are: {', '.join(names) or 'none'}. "
            "The user can add one with `surehand secret set NAME`."
        )
    value = _in_environment().get(name)
    if not value and name in names_in_keyring():
        with system_keyring() as keyring:
            value = keyring.get_password(_SERVICE, name) if keyring else None
    if not value:
        raise ConfigError(
            f"The secret {name} has no value. The user can run `surehand secret set {name}`, "
            f"or set {variable_of(name)}."
        )
    remember_password(_checked_value(name, value))
    return Secret(name, value, hosts_of(name))


def remember_named_secrets() -> None:
    """Blocks. So that a value is masked, and kept out of snapshots, even before it is used."""
    for value in _in_environment().values():
        remember_password(value[:MAX_VALUE_CHARACTERS])
    for name in _untried_in_keyring():
        _tried_in_keyring.add(name)
        with suppress(ConfigError):  # it is reported if the secret is used
            read_secret(name)


async def mask_named_secrets() -> None:
    if _untried_in_keyring():
        await in_thread(remember_named_secrets)
    else:
        remember_named_secrets()


def _untried_in_keyring() -> set[str]:
    with suppress(ConfigError):
        return set(names_in_keyring()) - _tried_in_keyring
    return set()


def store_secret(name: str, value: str) -> None:
    names = names_in_keyring()
    require_a_keyring(name)
    with system_keyring() as keyring:
        assert keyring
        keyring.set_password(_SERVICE, name, _checked_value(name, value))
    _save_names({*names, name})


def delete_secret(name: str) -> None:
    with system_keyring() as keyring:
        if keyring is None:
            raise ConfigError(f"The keyring that holds {name} cannot be reached from here, so it was not deleted.")
        if keyring.get_password(_SERVICE, name) is not None:
            keyring.delete_password(_SERVICE, name)
    _save_names(set(names_in_keyring()) - {name})


def require_a_keyring(name: str) -> None:
    with system_keyring() as keyring:
        if keyring is None:
            raise ConfigError(
                f"This system has no keyring, so nothing was stored. Set the variable {variable_of(name)} instead."
            )


@contextmanager
def system_keyring() -> Iterator["KeyringBackend | None"]:
    """None where there is none. A failure inside is raised as a `ConfigError`."""
    import keyring

    try:
        backend = keyring.get_keyring()
        yield backend if backend.priority > 0 else None
    except ConfigError:
        raise
    except Exception as error:  # each back end has errors of its own
        raise ConfigError(f"The system's keyring cannot be used: {str(error) or type(error).__name__}") from None


def names_in_keyring() -> list[str]:
    """A keyring cannot be listed, so the names are kept in a file."""
    path = _names_file()
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > _FORMAT:
            raise ConfigError(f"{path} has format {stored['format']}; this Surehand reads {_FORMAT}. Upgrade Surehand.")
        return [str(name) for name in stored["names"]]
    except OSError:
        return []
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"{path} is damaged. Delete it, and run `surehand secret set` for each secret.") from None


def _save_names(names: set[str]) -> None:
    write_atomically(_names_file(), json.dumps({"format": _FORMAT, "names": sorted(names)}).encode(), 0o600)


def _names_file() -> Path:
    return home_folder() / "secret-names.json"


def _in_environment() -> dict[str, str]:
    variables = {key[len(_VARIABLE_PREFIX) :].lower(): key for key in os.environ if key.startswith(_VARIABLE_PREFIX)}
    return {name: os.environ[key] for name, key in variables.items() if re.fullmatch(SECRET_NAME, name)}


def _checked_value(name: str, value: str) -> str:
    if len(value.strip()) < SHORTEST_PASSWORD or len(value) > MAX_VALUE_CHARACTERS:
        raise ConfigError(
            f"The value of {name} must have {SHORTEST_PASSWORD} to {MAX_VALUE_CHARACTERS:,} characters, "
            "or it could not be masked."
        )
    return value
