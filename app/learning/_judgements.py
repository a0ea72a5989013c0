"""The model's answers to `llm(...)` on the real data, played back when the data is changed.

So an experiment costs nothing, and shows what the code does, not how a model's words vary.
"""

import base64
import json
import zlib
from collections.abc import Awaitable, Callable
from typing import Any

from ..run import AroundJudging

_SAME_PROMPT_CHARACTERS = 30
_TOKENS_FOR_A_REQUEST, _BYTES_PER_TOKEN = 80, 4


class RecordedJudgements:
    def __init__(self) -> None:
        self._verdicts: dict[tuple[str, str], dict[str, Any]] = {}
        """By the schema and the start of the prompt, then by the prompt and the item."""
        self.requests = self.tokens = 0
        """What the latest replay on real data would have cost without a cache."""

    def for_data(self, restore: Callable[[str], str] | None, swap: Callable[[str], str] | None) -> AroundJudging:
        async def record(asked: dict[str, Any], proceed: Callable[[], Awaitable[Any]]) -> Any:
            verdicts = await proceed()
            for question, verdict in zip(_questions(asked), verdicts, strict=True):
                self._verdicts.setdefault(_kind(asked), {})[question] = verdict
                self.requests += 1
                self.tokens += _TOKENS_FOR_A_REQUEST + len(f"{question}{verdict}".encode()) // _BYTES_PER_TOKEN
            return verdicts

        async def play(asked: dict[str, Any], proceed: Callable[[], Awaitable[Any]]) -> Any:
            assert restore
            schema, start = _kind(asked | {"prompt": restore(asked["prompt"]), "schema": asked["schema"]})
            alike = (verdicts for (other, _), verdicts in self._verdicts.items() if other == restore(schema))
            if not (known := self._verdicts.get((schema, start)) or next(alike, None)):
                return await proceed()
            questions = [*map(restore, _questions(asked))]
            # One that asks about all the data, as for a comment, is worded anew by each change of the data.
            usual = list(known.values())[: 1 if len(questions) == 1 else None]
            verdicts = [known.get(each) or usual[zlib.crc32(each.encode()) % len(usual)] for each in questions]
            if swap and asked["schema"] == {"type": "string"}:
                return [verdict | {"answer": swap(str(verdict["answer"]))} for verdict in verdicts]
            return verdicts

        return play if restore else record


def _kind(asked: dict[str, Any]) -> tuple[str, str]:
    return json.dumps(asked["schema"], sort_keys=True, ensure_ascii=False), asked["prompt"][:_SAME_PROMPT_CHARACTERS]


def _questions(asked: dict[str, Any]) -> list[str]:
    def text_of(item: dict[str, Any]) -> str:
        files = [base64.b64decode(file["base64"]).decode(errors="replace") for file in item.get("files", ())]
        return "\n".join([asked["prompt"], item.get("text") or "", *files]).encode(errors="replace").decode()

    return [*map(text_of, asked["items"])]
