"""Looks at what is typed into a step, once the experiments have shown which of it reaches the outputs unchanged."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from .._text import cut
from ..workflow import Period, periods_in
from ._data import Data
from ._literals import VALUE, Literals
from ._outputs import WORD, all_figures_in, figures_in, is_among, is_telling

_STEM, _SHORTEST_LIST, _STRUCTURE_SHARE = 4, 4, 0.8
_IDEOGRAPHS = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# No experiment can tell which words should have moved with the figures. These are the ones that surely should.
_CLAIM = re.compile(
    r"(?<!that )(?<!which )(?<!who )\b(rose|risen|rising|fell|fallen|falling|grew|grown|growing|increased|decreased"
    r"|declined|declining|improved|worsened|surged|climbed|shrank|doubled|halved|outperformed|exceeded|healthy|strong"
    r"|weak|stable|steady|upward|downward|on track|no (errors|issues|problems)|dropped (by|to|from)"
    rf"|(an? )(increase|decrease|rise|drop|gain|loss) of|(up|down|higher|lower) (?=by\b|from\b|than\b|[$€£]?{VALUE}))"
    r"(?![a-z]|\s*[:|])|(增长|上升|上涨|下降|下滑|增加|减少|良好|健康|强劲|疲软|稳定)(?![率额量幅的:：|,])",
    re.IGNORECASE,
)
_RANKS = re.compile(r"(?i)\b(best|worst|top|highest|lowest|leads?|led|winner|wins|won|largest|smallest)\b|最|第一|领先")

Finding = tuple[str, str]
"""What is wrong, and the literal that it is about."""


@dataclass
class Given:
    """What holds for every run: the request, and code that was written before any data was seen."""

    text: str

    @cached_property
    def _words(self) -> set[str]:
        return set(WORD.findall(self.text.casefold()))

    @cached_property
    def figures(self) -> set[float]:
        return set(all_figures_in(self.text))

    def has(self, name: str) -> bool:
        """So "errors" names ERROR, and "cancellations" names cancelled."""

        def is_named(word: str) -> bool:
            if _IDEOGRAPHS.search(word):
                return word in self.text
            stem = word[: max(_STEM, len(word) - 3)]
            return word in self._words or (len(word) >= _STEM and any(each.startswith(stem) for each in self._words))

        words = WORD.findall(name.casefold())
        return bool(words) and all(map(is_named, words)) and set(figures_in(name)) <= self.figures


def has_word(text: str, word: str, flags: int = 0) -> bool:
    return bool(re.search(rf"(?<![A-Za-z]){re.escape(word)}(?![A-Za-z])", text, flags))


def words_of_the_prose(data: Data, texts: Iterable[str], given: Given) -> list[str]:
    """The words of `texts` that some pieces of the free text have. One that nearly all have is its structure."""
    pieces = [piece.casefold() for piece in data.prose]
    found = []
    for word in dict.fromkeys(word for text in texts for word in WORD.findall(text.casefold())) if pieces else ():
        if (len(word) >= _STEM or _IDEOGRAPHS.search(word)) and word not in data.header_words and not given.has(word):
            count = sum(word in piece and has_word(piece, word) for piece in pieces)
            found += [word] if count and (count < len(pieces) * _STRUCTURE_SHARE or len(pieces) < 3) else []
    return found


def copied_from_the_run(literals: Literals, seen: list[float], data: Data, given: Given) -> Iterator[Finding]:
    """What needs no experiment. `seen` has the figures that the run's tools showed the model."""
    typed = [*literals.numbers, *(figure for text in literals.texts for figure in figures_in(text))]
    known = set(seen)
    for figure in dict.fromkeys(typed):
        is_a_year = figure == int(figure) and abs(figure - date.today().year) <= 20
        was_seen = figure in known or (figure != int(figure) and is_among(figure, (s for s in seen if s != int(s))))
        if is_telling(figure) and was_seen and figure not in given.figures and not is_a_year:
            yield f"it holds the figure {figure:.10g}, which came from this run's data", f"{figure:.10g}"
    counts = {
        count: what for count, what in data.counts() if count >= _SHORTEST_LIST and what in ("files", "rows", "lines")
    }
    for length, source in literals.lists:
        words = set(WORD.findall(source.casefold()))
        if length in counts and not (
            words and (words <= data.header_words or (all(map(given.has, words)) and _has_no_repeats(source)))
        ):
            yield (
                f"it has a list with one entry for each of this run's {length} {counts[length]}: {cut(source, 60)}. "
                "If that is by chance, and it is the same in every run, its words are constants",
                source[1:12],
            )
    for text in literals.texts:
        if scratch := re.search(r"\.surehand/\S+", text):
            yield f"it reads {scratch[0]}, a scratch file that only this run had", scratch[0]


def _has_no_repeats(source: str) -> bool:
    return max(Counter(re.findall(r"'[^']*'", source)).values(), default=1) == 1


def old_periods(literals: Literals, periods: list[Period], today: date, is_untestable: bool) -> Iterator[Finding]:
    """An input's period, spelled out. Where a step cannot be tried on other dates, a bare 3 or "03" counts too."""
    for text in literals.texts:
        for mention in periods_in(text, today):
            if any(mention.period.start <= each.end and each.start <= mention.period.end for each in periods):
                yield f'it spells the run\'s period as "{mention.text}", which no input changes', mention.text
        if is_untestable and text.isdecimal() and any(int(text) == each.start.month for each in periods):
            yield f'it holds "{text}", the number of the run\'s month, which no input changes', text
    for year in {each.start.year for each in periods} & set(literals.numbers):
        yield f"it holds the run's year, {year}, which no input changes", str(year)


def fixed_lines(literals: Literals, outputs: list[str]) -> list[str]:
    """The lines of its code's texts that stand in every one of the outputs, whatever values are filled in."""
    lines = dict.fromkeys(line.strip() for text in literals.plain_texts for line in text.splitlines())

    def stands_in(line: str, output: str) -> bool:
        return all(has_word(output, part.strip()) for part in line.split(VALUE) if part.strip())

    worded = (line for line in lines if re.search(r"\w", line))
    return [line for line in worded if outputs and all(stands_in(line, output) for output in outputs)]


def stale_in(line: str, data: Data, given: Given, today: date, is_in_a_picture: bool = False) -> Finding | None:
    """What a fixed line says of this run's data."""
    shown, names = (
        f'the fixed text "{cut(line.replace(VALUE, "..."), 80)}"',
        [n for n in data.names if has_word(line, n)],
    )
    clue = max(line.split(VALUE), key=len).strip()
    if line in given.text:
        return None
    for mention in periods_in(line, today):
        is_a_heading = any(mention.text == column.name for column in data.columns)
        if mention.text not in given.text and not is_a_heading:
            return f"{shown} names the period {mention.text}", clue
    counts = {} if is_in_a_picture else {count: what for count, what in data.counts() if count > 2}
    for figure in figures_in(re.sub(r"^[#\s]*\d{1,2}[.)、]\s", "", line)):
        is_a_share = re.search(rf"(?<![\d.]){figure:g} ?%", line) and figure not in (0, 100)
        is_a_heading = any(figure in figures_in(column.name) for column in data.columns)
        if figure not in given.figures and not is_a_heading and (is_telling(figure) or is_a_share or figure in counts):
            return f"{shown} has the figure {figure:.10g}, which no change of the data moved", clue
    if name := next((name for name in names if is_in_a_picture and not given.has(name)), None):
        return f"{shown} names {name}, which came from this run's data", clue
    if len(names) == 1 and _RANKS.search(line) and len(data.names) > 1:
        return f"{shown} ranks {names[0]}, whatever the figures", clue
    if (claim := _CLAIM.search(line)) and not line.endswith((":", "：")) and not given.has(claim[0]):
        return f'{shown} says "{claim[0].strip()}", whatever the figures', clue
    runs = [run[at : at + 4] for run in _IDEOGRAPHS.findall(line) for at in range(len(run) - 3)]
    quotes = any(run in piece and run not in given.text for run in runs for piece in data.prose)
    if quotes or len(words_of_the_prose(data, [line], given)) > 1:
        return f"{shown} repeats what this run's data said", clue
    return None


def turned_around(line: str, before: str, after: str) -> Finding | None:
    """A sentence whose figure has changed its sign, while its words have stayed."""
    lead = line.partition(VALUE)[0]
    if VALUE not in line or len(WORD.findall(lead)) < 2 or re.search(r"[:：=|,(]\W*$", lead):
        return None
    signs = [re.findall(rf"{re.escape(lead)}([-−]?)\d", text) for text in (before, after)]
    if all(signs) and signs[0][0] != signs[1][0]:
        return f'the figure after "{lead.strip()}" changed its sign, and the words stayed', lead.strip()
    return None


def is_typed_whole(output: str, literals: Literals) -> bool:
    typed = "\n".join([*literals.plain_texts, *(source for _, source in literals.lists)])
    words, known = WORD.findall(output.casefold()), set(WORD.findall(typed.casefold()))
    figures = [figure for figure in figures_in(output) if is_telling(figure) or not words]
    has_its_figures = set(figures) <= {*literals.numbers, *all_figures_in(typed)}
    return has_its_figures and bool(words or figures) and sum(word in known for word in words) >= 0.7 * len(words)
