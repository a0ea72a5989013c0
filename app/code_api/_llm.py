"""`llm` and `llm.each`: one small request an item, with no tool and no history."""

import asyncio
import hashlib
import json
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import Field

from .._secrets import masked, masked_passwords
from .._threads import in_thread
from ..events import ItemsJudged, Notice
from ..exceptions import ConfigError, ContextOverflow, LLMError, ToolError
from ..hook import ModelRequest, reply_aside
from ..judge import AnswerCache, Item, Judgement, Throttle, UnusableReply, Verdict
from ..llm import LLM, active_endpoint, ask_for_json, estimate, is_set_up, is_stand_in
from ..run import current_scope, emit
from ..sandbox import off_the_clock
from ..schema import Message
from ._job import CodeJob

if TYPE_CHECKING:
    from ..agent import ToolCallAgent

T = TypeVar("T")

_ATTEMPTS = 3
_FAILURES_IN_A_ROW = 30
_SECONDS_BETWEEN_SAVES = 0.25
_REFUSALS_OF_ONE_REQUEST = (400, 413, 422)


async def judge(
    job: CodeJob,
    prompt: Annotated[str, Field(min_length=1)],
    items: Annotated[list[Item], Field(max_length=1_000)],
    schema: dict[str, Any],
    cache: bool = True,
    before: int | None = None,
    total: int | None = None,
) -> list[Verdict | dict[str, str]]:
    """For each item a verdict, or a `problem`. `before` is how many items of the same `llm.each` came earlier."""
    batch = _Batch(job, Judgement(masked_passwords(prompt), schema), masked_passwords(items), before, total)
    async with job.waiting_for_the_model(is_a_new_call=not before):
        if cache:
            await batch.read_the_cache()
        with off_the_clock() if total and batch.has_requests_to_make else nullcontext():  # else it may have no end
            await batch.ask_the_model()
    return batch.results


class _Batch:
    def __init__(
        self, job: CodeJob, judgement: Judgement, items: list[Item], before: int | None, total: int | None
    ) -> None:
        self._job, self._judgement, self._before, self._total = job, judgement, before, total
        self._model = _identity_of(job.judge)
        asked = ascii((self._model, judgement.system, judgement.prompt))
        self._keys = [_key(asked, item) for item in items]
        self._waiting = dict(zip(reversed(self._keys), reversed(items), strict=True))
        self._results: dict[str, Verdict | dict[str, str]] = {}
        self._unsaved: dict[str, Verdict] = {}
        self._failures_in_a_row, self._reported = 0, -1

    @property
    def has_requests_to_make(self) -> bool:
        return bool(self._waiting)

    @property
    def results(self) -> list[Verdict | dict[str, str]]:
        return [self._results[key] for key in self._keys]

    async def read_the_cache(self) -> None:
        self._results |= await self._with_the_cache(lambda cache: cache.get(self._keys)) or {}
        self._waiting = {key: item for key, item in self._waiting.items() if key not in self._results}

    async def ask_the_model(self) -> None:
        self._report_progress()
        if not (width := min(self._job.throttle.most, len(self._waiting))):
            return
        workers = [asyncio.create_task(self._work()) for _ in range(width)]
        try:
            while not all(worker.done() for worker in workers):
                await asyncio.wait(workers, timeout=_SECONDS_BETWEEN_SAVES)
                await self._save()
        except BaseException:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            await self._save()
            raise
        await self._save()  # some may have ended during the last one
        await asyncio.gather(*workers)

    def _report_progress(self) -> None:
        done = sum(key in self._results for key in self._keys)
        if self._before is not None and done != self._reported:
            self._reported = done
            emit(ItemsJudged(self._before + done, self._total))

    async def _work(self) -> None:
        try:
            while self._waiting:
                key, item = self._waiting.popitem()
                await self._judge(key, item)
        except Exception:
            self._waiting = {}  # those under way are paid for, so they go on to their end
            raise

    async def _judge(self, key: str, item: Item) -> None:
        try:
            job = self._job
            self._results[key] = verdict = await ask_for_verdict(
                job.agent, job.judge, job.throttle, self._judgement, item
            )
        except (UnusableReply, ToolError) as problem:
            self._results[key] = {"problem": str(problem)}
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= _FAILURES_IN_A_ROW and self._waiting:
                many = f"{_FAILURES_IN_A_ROW} items in a row could not be judged, so the rest were not tried."
                raise ToolError(f"{many} The last: {problem}") from None
            return
        self._failures_in_a_row = 0
        if _identity_of(self._job.judge) == self._model and masked(verdict) is verdict:  # not a fallback's
            self._unsaved[key] = verdict

    async def _save(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        self._report_progress()
        if unsaved:
            await self._with_the_cache(lambda cache: cache.put(unsaved))

    async def _with_the_cache(self, use: Callable[[AnswerCache], T]) -> T | None:
        if self._model is None or self._job.cache_has_failed:
            return None
        try:
            return await in_thread(lambda: use(AnswerCache()))
        except ConfigError as error:
            self._job.cache_has_failed = True
            emit(Notice(str(error)))
            return None


async def ask_for_verdict(
    agent: "ToolCallAgent", llm: LLM, throttle: Throttle, judgement: Judgement, item: Item
) -> Verdict:
    """A reply that does not fit is sent back, and in the end raises `UnusableReply`."""
    messages = asked = await judgement.messages_for(item)

    async def send(sent: ModelRequest) -> Message:
        return await ask_for_json(llm, sent.system, sent.messages, judgement.reply_schema, judgement.is_strict)

    attempts_left = _ATTEMPTS
    while True:
        attempts_left -= 1
        try:
            async with throttle.slot():
                request = ModelRequest(judgement.system, messages, [], "none", "judge")
                reply = await reply_aside(agent, request, send)
            if _was_truncated(llm, messages):
                raise ToolError("It is too long for the model, whose server read only a part of it.")
            return judgement.verdict_in(reply)
        except UnusableReply as problem:
            if not attempts_left:
                raise
            said = Message.assistant_message(reply.content or "(nothing)")
            messages = [*asked, said, Message.user_message(f"{problem} Answer again, in the JSON asked for.")]
        except LLMError as error:
            if isinstance(error, ContextOverflow) or error.status_code in _REFUSALS_OF_ONE_REQUEST:
                raise UnusableReply(str(error)) from None
            if error.status_code != 429 or not attempts_left:
                raise


def _identity_of(llm: LLM) -> str | None:
    """None if its answers are not cached. Nothing tells when a program's own stand-in has changed."""
    if is_stand_in(llm) or not current_scope().caches_answers:
        return None
    if not (settings := active_endpoint(llm).settings).cache_answers:
        return None
    options = json.dumps(settings.extra_body, sort_keys=True, default=str)
    return f"{urlsplit(settings.base_url).hostname} {settings.model} {settings.temperature} {options}"


def _was_truncated(llm: LLM, messages: list[Message]) -> bool:
    if not is_set_up(llm) or not (endpoint := active_endpoint(llm)).truncations:
        return False
    return estimate(messages, []) > (endpoint.likely_window or math.inf)


def _key(asked: str, item: Item) -> str:
    files = [(file.name, hashlib.sha256(file.base64).hexdigest()) for file in item.files]
    return hashlib.sha256(f"{asked}{(item.text, files)!a}".encode()).hexdigest()[:32]
