"""The sections of the config file other than [llm], and what each value may be."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ByteSize, ConfigDict, Field, field_validator, model_validator

from .._secrets import SECRET_NAME, remember_secret, remember_secrets_in

SERVICES = ("searxng", "tavily", "brave", "bocha")
ENGINES = (*SERVICES, "ddgs", "google")
OPENMANUS_ENGINES = {"google": "google", "duckduckgo": "ddgs", "bing": "ddgs", "baidu": "ddgs"}
"""What stands in for each engine that an OpenManus config may name."""
SECRET_NAME_RULE = "starts with a letter, and has up to 64 ASCII letters, digits and _"
_HOST = re.compile(r"(?:(https?)://)?((?:\*\.(?=[\w-]+\.\w))?[\w-]+(?:\.[\w-]+)*\.?|\[[\da-f:]+\])(?::(\d{1,5}))?/?")


class ControlCharacterError(ValueError):
    pass


def without_control_characters(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text):
        raise ControlCharacterError(
            "holds a control character: in double quotes, \\t and \\n are a tab and a line break. "
            "Put a Windows path in single quotes, as in 'D:\\temp\\new'"
        )
    return text


Line = Annotated[str, AfterValidator(without_control_characters)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, defer_build=True, allow_inf_nan=False)


class ProxySettings(Section):
    server: Line | None = None
    username: Line | None = None
    password: str | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _keeps_its_secrets(self) -> Self:
        remember_secret(self.password or "")
        remember_secrets_in(self.server or "")
        return self


class BrowserSettings(Section):
    engine: Literal["playwright", "browser-use"] = "playwright"
    timeout: float = Field(default=20, ge=1, le=600)
    headless: bool | None = None
    disable_security: bool = False
    extra_chromium_args: list[Line] = Field(default_factory=list)
    chrome_instance_path: Line | None = None
    user_data_dir: Line | None = None
    wss_url: Line | None = None
    cdp_url: Line | None = None
    max_content_length: int | None = None
    proxy: ProxySettings | None = None

    @model_validator(mode="after")
    def _engine_can_connect(self) -> Self:
        remember_secrets_in(f"{self.wss_url} {self.cdp_url}")
        if self.engine == "browser-use" and self.wss_url and not self.cdp_url:
            raise ValueError('wss_url names a Playwright server, which engine = "browser-use" cannot use. Set cdp_url')
        return self


class SandboxSettings(Section):
    use_sandbox: bool | None = None
    network_enabled: bool | None = None
    memory_limit: ByteSize | None = Field(default=None, ge=2**26)
    max_processes: int = Field(default=512, ge=16)
    pass_env: list[Line] = Field(default_factory=list)
    readable: list[Line] = Field(default_factory=list)
    # OpenManus's settings for Docker, which have no effect here.
    image: Line | None = None
    work_dir: Line | None = None
    cpu_limit: float | None = None
    timeout: float | None = None

    @field_validator("memory_limit", mode="before")
    @classmethod
    def _in_dockers_units(cls, size: object) -> object:
        return re.sub(r"(?i)([kmgt])b?$", r"\1ib", size.strip()) if isinstance(size, str) else size

    @property
    def has_network(self) -> bool:
        return not self.use_sandbox if self.network_enabled is None else self.network_enabled


def checked_rule(rule: str) -> str:
    if not re.fullmatch(r"(shell|python|read|write|address|tool|secret)\s*:\s*\S.*", without_control_characters(rule)):
        raise ValueError(
            f'has "{rule}", which is no rule. Write KIND:PATTERN, as in "read:~/data"; '
            "the kinds are shell, python, read, write, address, tool and secret"
        )
    return rule


class ApprovalSettings(Section):
    allow: list[Annotated[str, AfterValidator(checked_rule)]] = Field(default_factory=list)
    deny: list[Annotated[str, AfterValidator(checked_rule)]] = Field(default_factory=list)


def _an_engine(name: str) -> str:
    if name.lower() not in (*ENGINES, *OPENMANUS_ENGINES):
        raise ValueError(f'names "{name}", but the engines are {", ".join(ENGINES)}')
    return name


def checked_key(key: str) -> str:
    remember_secret(key := key.strip())
    if odd := re.search(r"[^!-~]", key):
        raise ValueError(f"has a space, or a non-ASCII character, at position {odd.start() + 1}. Copy the key again")
    return key


def checked_url(url: str) -> str:
    if (url := url.strip()) and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", url):
        raise ValueError('must be an http:// or https:// address with no query, as in "http://localhost:8888"')
    return url.rstrip("/").removesuffix("/search")


_Engine = Annotated[Line, AfterValidator(_an_engine)]
_Key = Annotated[str, AfterValidator(checked_key)]


def _a_contact(text: str) -> str:
    if (text := text.strip()) and not (text.isascii() and re.fullmatch(r"(https?://|[\w.+:-]+@)[!-~]{3,200}", text)):
        raise ValueError('should be an e-mail or web address in ASCII, such as "ann@example.com"')
    return text


class SearchSettings(Section):
    engine: _Engine | None = None
    fallback_engines: list[_Engine] = Field(default_factory=list)
    searxng_url: Annotated[str, AfterValidator(checked_url)] = Field(default="", repr=False)
    tavily_api_key: _Key = Field(default="", repr=False)
    brave_api_key: _Key = Field(default="", repr=False)
    bocha_api_key: _Key = Field(default="", repr=False)
    timeout: float = Field(default=12, gt=0)
    """For each engine."""
    retry_delay: float = Field(default=60, ge=0)
    """For this long, an engine that failed is tried last."""
    max_retries: int | None = None
    """Accepted from OpenManus's configs. A search tries each engine once."""
    contact: Annotated[str, AfterValidator(_a_contact)] = ""
    """An e-mail or web address, which `fetch_url` and the search services get in the User-Agent."""
    lang: Line | None = None
    country: Line | None = None


class SkillSettings(Section):
    folders: list[Line] = Field(default_factory=list)


class MemorySettings(Section):
    enabled: bool = True
    """Whether the commands attach long-term memory. A library agent has it only if it is given the hook."""


class MCPSettings(Section):
    connect_timeout: float = Field(default=30, gt=0)
    call_timeout: float = Field(default=120, gt=0)
    server_reference: Line | None = None


class LimitSettings(Section):
    max_steps: int | None = Field(default=None, gt=0)
    max_total_tokens: int | None = Field(default=None, gt=0)
    max_seconds: float | None = Field(default=None, gt=0)
    max_cost: float | None = Field(default=None, gt=0)


class RunflowSettings(Section):
    use_data_analysis_agent: bool = False
    parallel: int = Field(default=4, gt=0)
    review_every: int | None = Field(default=None, gt=0)
    max_replans: int = Field(default=2, ge=0)


class UndoSettings(Section):
    keep_days: float = Field(default=30, ge=0)
    """How long a run's snapshots are kept after its last one. 0 keeps them until the run is deleted."""
    allow_any_disk: bool = False
    """Undo even on a disk whose moves may replace files, taking a name that it does not list to be free."""


def split_host(entry: str) -> tuple[str | None, str, int | None]:
    """The scheme, name and port of one of a secret's hosts."""
    if not (found := _HOST.fullmatch(entry.strip().lower())):
        raise ValueError('needs hosts such as "example.com", "*.example.com" or "http://intranet:8080", with no path')
    host = found[2].strip("[]").rstrip(".").encode("idna").decode()
    return found[1], host, int(found[3]) if found[3] else None


def _a_host(entry: str) -> str:
    split_host(entry)
    return entry.strip()


class SecretSettings(Section):
    hosts: list[Annotated[str, AfterValidator(_a_host)]] = Field(default_factory=list)


class FileSettings(Section):
    """The whole file but for `[llm]`, whose profiles are put together before they are checked."""

    format: Literal[1] = 1
    workspace_root: Line = "workspace"
    limits: LimitSettings = Field(default_factory=LimitSettings)
    browser: BrowserSettings = Field(default_factory=BrowserSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    approvals: ApprovalSettings = Field(default_factory=ApprovalSettings)
    mcp: MCPSettings = Field(default_factory=MCPSettings)
    skills: SkillSettings = Field(default_factory=SkillSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    runflow: RunflowSettings = Field(default_factory=RunflowSettings)
    undo: UndoSettings = Field(default_factory=UndoSettings)
    secrets: dict[str, SecretSettings] = Field(default_factory=dict)

    @field_validator("secrets")
    @classmethod
    def _in_lower_case(cls, secrets: dict[str, SecretSettings]) -> dict[str, SecretSettings]:
        if wrong := [name for name in secrets if not re.fullmatch(SECRET_NAME, name)]:
            raise ValueError(f'has "{wrong[0]}", but a name {SECRET_NAME_RULE}')
        return {name.lower(): settings for name, settings in secrets.items()}
