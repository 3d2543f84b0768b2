"""The one place where a safe event is built. Every part is copied in by name; nothing is scrubbed out.

An event is a site plus data. `build` first asks the splitter which texts the data selects. `_build_shared`
sees only those and the sites, so its result serves every repeat. `build` then adds the id, the time and the
attested values.
`ProgramText` comes from the splitter, or from this file for what the author has attested with `Safe` or
listed in `safe_fields`. The masks are applied last, to all of it.

The shape of a variable is made from data. It leaves only if it fits `_SHAPE`, and is never shared.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache, partial
from itertools import groupby, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from .._base import clean, conceal
from .._base.secrets import holds_a_secret
from .._capture import LEVELS, Event, ExceptionInfo, Safe, Site, Stack
from .._capture.event import Request, Task
from .._config.schema import Config
from .fingerprint import Fingerprinter, digest
from .installation import installation_id, installation_secret
from .masks import HOLE, mask_tokens
from .safe_event import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame, Scalar
from .splitter import ProgramText, RevealNothing, Splitter

# Together these keep an event well below the 1 MB that Sentry takes.
MAX_MESSAGE = 1_000
MAX_VALUE = 500
MAX_FIELDS = 50
MAX_LIBRARIES = 200
MAX_CRUMB_FIELDS = 10
MAX_EXCEPTIONS = 25
MAX_FRAMES = 100
MAX_SHAPE = 40

_DEPLOYMENT = ("release", "environment")
_SCALARS = (str, int, float, bool, type(None))
_ANY_PLACEHOLDER = re.compile(r"<[^<>]*>")
_RANDOM_UUID = re.compile(r"(?i)[0-9a-f]{8}-[0-9a-f]{4}-[47][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
_HEX = re.compile(r"[0-9a-f]*")
_SHAPE = re.compile(
    rf"""
    \( (empty | zero | negative | not\ finite) \)
    | ' (a(?!a) | 9(?!9) | [ -/:-@\[-`{{-~]){{1,{MAX_SHAPE}}} ' (\.\.\.)?
    """,
    re.VERBOSE,
)
"""A state, or a quoted outline of single `a` and `9` among ASCII punctuation and spaces."""
PYTHON = ".".join(map(str, sys.version_info[:3]))
_OS = {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, sys.platform.title())

Text = ProgramText | None
Types = tuple[tuple[int, ProgramText, ProgramText, str | None], ...]
"""For each variable: the index of its frame, its name, its type's name, and its shape."""


class Chosen(Struct, frozen=True, cache_hash=True):
    """What the data has selected for one exception."""

    site: Site
    message: Text
    facts: tuple[tuple[ProgramText, Any], ...] = ()
    cause: Chosen | None = None
    context: Chosen | None = None
    members: tuple[Chosen, ...] = ()
    types: Types = ()


class Gate:
    def __init__(
        self, config: Config, splitter: Splitter, mask: Callable[[str], str] | None, python: str = PYTHON
    ) -> None:
        """`mask` stands for the plugins' masks."""
        self._config = config
        self._splitter = splitter
        self._mask = mask
        self._python = python
        self._fingerprinter = Fingerprinter(splitter, cache(partial(installation_secret, config.directory)))
        self._lowest_rank = LEVELS[config.level]
        self._counts_users = bool(config.user_field or config.installation_id)
        self._sends_shapes = config.variables == "shapes"
        self._sends_types = self._sends_shapes or config.variables == "types"
        self._installation = cache(partial(installation_id, config.directory))
        self._listed = {name: ProgramText(name) for name in config.safe_fields}
        # A plugin's mask may change its mind, so with one, nothing is remembered.
        self._shared = self._build_shared if mask else lru_cache(maxsize=512)(self._build_shared)

    def build(self, event: Event) -> SafeEvent:
        splitter, stack, info = self._splitter, event.site.frames, event.exception
        chosen = self._choose(info, event, [MAX_EXCEPTIONS]) if info else None
        if chosen and info and event.raw_message is info.raw_message:
            message = chosen.message  # the exception was given as the message
        else:
            message = _unless_scrubbed(self._message(event), event)
        request = None
        if event.request:
            request = event.request.method, self._route(event.request, (info or event).site.frames)
        shared = self._shared(
            event.site,
            event.reported_site,
            event.level,
            message,
            _without_shapes(chosen) if self._sends_shapes and chosen else chosen,
            bool(event.handled),
            self._name(event.boundary, splitter.boundary, stack) if event.boundary else None,
            self._name(event.logger, splitter.logger, stack) if event.logger else None,
            request,
            (self._task(event.task), event.task.retries) if event.task else (None, None),
        )
        own: dict[str, Any] = {"id": event.id, "timestamp": event.timestamp}
        if event.attested or self._listed:
            own["fields"] = self._scalars(self._fields(event), MAX_FIELDS)
        if event.trail:
            own["breadcrumbs"] = self._breadcrumbs(event)
        if event.trace and is_trace(event.trace):
            own["trace_id"], own["span_id"] = event.trace
        if self._counts_users:
            own["user"] = self._user(event)
        if self._sends_shapes and chosen:
            own["exception"] = self._exception(chosen, [])
        if event.grouping:
            own["fingerprint"] = self._grouped(*event.grouping, shared.fingerprint)
        if event.deployment:
            for key in event.deployment.keys() & _DEPLOYMENT:
                own[key] = clean(event.deployment[key], MAX_VALUE)
        return replace(shared, **own)

    def amend(self, event: SafeEvent, tags: Mapping[str, str], fingerprint: str) -> SafeEvent:
        """Take a hook's tags and grouping. It saw only the safe event, and its author attests the rest."""
        kept = {key: value for key, value in event.tags.items() if tags.get(key) == value}
        added = [
            (ProgramText(key), str(value))
            for key, value in tags.items()
            if key not in kept and not holds_a_secret(key, value)
        ]
        if fingerprint != event.fingerprint:
            fingerprint = digest(fingerprint)
        return replace(event, tags=kept | self._scalars(added, MAX_FIELDS), fingerprint=fingerprint)

    def _user(self, event: Event) -> str | None:
        value = next((value for key, value in self._fields(event) if key == self._config.user_field), None)
        if type(value) in (str, int):
            if self._let_out(ProgramText(value), MAX_VALUE) == str(value):
                return str(value)
            # The masks would make one user of all these. Any other value could be guessed from its digest.
            if _RANDOM_UUID.fullmatch(str(value)):
                return digest(self._config.app, value)
        return self._installation() if event.has_consent and self._config.installation_id else None

    def _choose(self, info: ExceptionInfo, event: Event, room: list[int]) -> Chosen:
        """Ask about an exception and its links. `room[0]` counts down how many more of them may leave."""
        room[0] -= 1
        members = info.members
        if members and len(info.walk()) > room[0]:
            members = _each_kind_first(members)
        return Chosen(
            info.site,
            _unless_scrubbed(self._splitter.exception_message(info, event), event),
            tuple(_attested_scalars(info.facts, info.safe_facts)) if info.safe_facts else (),
            self._choose(info.cause, event, room) if info.cause and room[0] else None,
            self._choose(info.context, event, room) if info.context and room[0] else None,
            tuple([self._choose(m, event, room) for m in members if room[0]]) if members else (),
            self._types(info) if info.variables and self._sends_types else (),
        )

    def _types(self, info: ExceptionInfo) -> Types:
        """A variable's name comes from its frame's code, so it is program text if that code is the app's."""
        return tuple(
            (
                variable.frame,
                ProgramText(variable.name),
                self._splitter.class_name(variable.cls),
                variable.shape if self._sends_shapes else None,
            )
            for variable in info.variables
            if any(frame.in_app for frame in self._splitter.frames((info.frames[variable.frame],)))
        )

    def _message(self, event: Event) -> Text:
        if event.has_attested_message and not isinstance(self._splitter, RevealNothing):
            return ProgramText(conceal(event.raw_message, 4 * MAX_MESSAGE))
        if event.is_a_query:
            summary: Text = getattr(self._splitter, "query", lambda sql: None)(event.raw_message)
            return summary
        return self._splitter.call_message(event)

    def _name(self, name: str, ask: Callable[[str, Stack], Text], stack: Stack) -> Text:
        return self._listed.get(name) or ask(name, stack)

    def name_of(self, unit: Request | Task) -> str | None:
        """What may leave of a route or of a task's name, outside any event."""
        return self._optional(self._route(unit, ()) if isinstance(unit, Request) else self._task(unit))

    def _route(self, request: Request, stack: Stack) -> Text:
        if request.route is None:
            return None
        if request.attested_route:
            return ProgramText(request.route)
        return self._name(request.route, self._splitter.route, stack)

    def _task(self, task: Task) -> Text:
        name = task.name or ""
        if task.has_attested_name:
            return ProgramText(name)
        if known := self._listed.get(name) or self._splitter.task(task.name, task.function or ""):
            return known
        written = filter(None, (self._splitter.boundary(name, site.frames) for site in task.named_at))
        return min(written, key=lambda text: (text.count(HOLE), text), default=None)

    def _grouped(self, given: tuple[object, ...], sites: tuple[Site, ...], own: str) -> str:
        """The app's fingerprint if each part is attested or a literal, since a digest could betray data."""
        parts = [part.value if type(part) is Safe else part for part in given]
        unattested = tuple(None if type(part) is Safe else str(part) for part in given)
        is_written = getattr(self._splitter, "is_written", lambda *asked: False)
        if any(unattested) and not any(is_written(unattested, site.frames) for site in sites):
            return own
        if not parts or all(map(_means_the_default, parts)):
            return own
        return digest([own if _means_the_default(part) else str(part) for part in parts])

    def _fields(self, event: Event) -> Iterator[tuple[ProgramText, Any]]:
        """The values that are attested, under the keys that are program text."""
        fields = event.fields
        for key, site in event.attested:
            if key not in self._listed and (spelled := self._splitter.field_keys(site.frames).get(key)):
                yield spelled, fields[key]
        yield from ((key, fields[key]) for key in self._listed.values() if key in fields)

    def _breadcrumbs(self, event: Event) -> tuple[Breadcrumb, ...]:
        # What was logged without consent does not leave once it is given.
        lowest, rank, needs_consent = self._lowest_rank, event.rank, event.has_consent
        crumbs = [
            earlier.breadcrumb if earlier.breadcrumb_by is self else self._breadcrumb(earlier)
            for earlier in event.trail
            if (lowest <= earlier.rank < rank or earlier.is_a_breadcrumb)
            if earlier.has_consent or not needs_consent
        ]
        return tuple(crumbs)

    def _breadcrumb(self, event: Event) -> Breadcrumb:
        fields = self._scalars(self._fields(event), MAX_CRUMB_FIELDS)
        crumb = Breadcrumb(event.timestamp, event.level, self._optional(self._message(event)), fields)
        event.breadcrumb, event.breadcrumb_by = crumb, self
        return crumb

    def _build_shared(
        self,
        site: Site,
        reported: Site | None,
        level: str,
        message: Text,
        chosen: Chosen | None,
        handled: bool,
        boundary: Text,
        logger: Text,
        request: tuple[str, Text] | None,
        task_and_retries: tuple[Text, int | None],
    ) -> SafeEvent:
        """All that the repeats of a failure share."""
        config, (method, route) = self._config, request or (None, None)
        text = self._optional(message)
        # A message with no words of its own may be a helper's, which only its callers tell apart.
        has_words = text is not None and any(map(str.isalpha, _ANY_PLACEHOLDER.sub("", text)))
        stack = site.frames[-1:] if chosen or has_words else site.frames
        if reported:
            stack = reported.frames
        *callers, frame = self._frames(stack) or (OTHER_FRAME,)
        chain: list[tuple[SafeException, Stack]] = []
        exception = self._exception(chosen, chain) if chosen else None
        task, retries = task_and_retries
        unit = (route, boundary, task) if task else (route, boundary)
        if exception:
            fingerprint = self._fingerprinter.of_exception(chain[::-1], stack, *unit)
        else:
            fingerprint = self._fingerprinter.of_message(text, stack, *unit)
        return SafeEvent(
            id="",
            timestamp="",
            level=level,
            session_id=config.session_id,
            app=config.program.sent_name or config.app,
            version=config.version,
            environment=config.environment,
            python=self._python,
            os=_OS,
            fingerprint=fingerprint,
            message=text,
            site=frame,
            callers=tuple(callers),
            exception=exception,
            handled=handled,
            boundary=self._optional(boundary),
            logger=self._optional(logger),
            method=method,
            route=self._optional(route),
            task=self._optional(task),
            retries=retries,
            libraries=self._libraries(sum((frames for _, frames in chain), stack)),
            tags={clean(key): clean(value, MAX_VALUE) for key, value in config.tags.items()},
        )

    def _exception(self, chosen: Chosen, chain: list[tuple[SafeException, Stack]]) -> SafeException:
        """Each exception is also added to `chain` with its whole stack, the outermost last."""
        site, cause, context = chosen.site, chosen.cause, chosen.context
        exception = SafeException(
            self._let_out(self._splitter.class_name(site.cls)),
            self._optional(chosen.message),
            self._frames(site.frames, chosen.types),
            self._scalars(chosen.facts, MAX_CRUMB_FIELDS),
            self._exception(cause, chain) if cause else None,
            self._exception(context, chain) if context else None,
            tuple(self._exception(member, chain) for member in chosen.members),
        )
        chain.append((exception, site.frames))
        return exception

    def _frames(self, stack: Stack, types: Types = ()) -> tuple[SafeFrame, ...]:
        variables: dict[int, dict[str, str]] = {}
        for index, named in groupby(types, key=lambda variable: variable[0]):
            at = len(self._splitter.frames(stack[: index + 1])) - 1  # a run of untrusted frames counts as one
            variables[at] = {self._let_out(name): self._type(cls, shape) for _, name, cls, shape in named}
        frames = [(frame, variables.get(at)) for at, frame in enumerate(self._splitter.frames(stack))]
        if len(frames) > MAX_FRAMES:
            frames = [*frames[: MAX_FRAMES // 4], (OTHER_FRAME, None), *frames[1 - MAX_FRAMES * 3 // 4 :]]
        return tuple(self._frame(frame, its_variables) for frame, its_variables in frames)

    def _frame(self, frame: SafeFrame, variables: dict[str, str] | None) -> SafeFrame:
        if frame == OTHER_FRAME:
            return OTHER_FRAME
        names = self._let_out(frame.module), self._let_out(frame.function)
        source = self._optional(frame.filename), self._optional(frame.statement)
        return SafeFrame(*names, int(frame.line), bool(frame.in_app), *source, variables)

    def _type(self, name: ProgramText, shape: str | None) -> str:
        """The name of a variable's type, and after it the shape. This is the only way out for a shape."""
        if shape is None:
            return self._let_out(name)
        if type(shape) is not str or not _SHAPE.fullmatch(shape):
            raise TypeError("only a shape may leave as one")
        return f"{self._let_out(name)} {shape}"

    def _libraries(self, stack: Stack) -> dict[str, str]:
        versions = islice(self._splitter.libraries(stack).items(), MAX_LIBRARIES)
        return {self._let_out(name): self._let_out(version) for name, version in versions}

    def _scalars(self, attested: Iterable[tuple[ProgramText, Any]], limit: int) -> dict[str, Scalar]:
        # By exact type: text that stands in for an object is a subclass of str.
        scalars = ((key, value) for key, value in attested if type(value) in _SCALARS)
        return {
            self._let_out(key): self._let_out(ProgramText(value), MAX_VALUE) if type(value) is str else value
            for key, value in islice(scalars, limit)
        }

    def _optional(self, text: str | None) -> str | None:
        return None if text is None else self._let_out(text)

    def _let_out(self, text: object, limit: int = MAX_MESSAGE) -> str:
        """The way out for every text but the settings: app, version, environment and tags."""
        if type(text) is not ProgramText:
            raise TypeError(f"only ProgramText may leave, not {type(text).__name__}")
        plain = clean(str(text), 4 * limit)  # the masks see more than will leave, so no cut hides a token
        return clean(mask_tokens(self._mask(plain) if self._mask else plain), limit)


def _unless_scrubbed(text: Text, event: Event) -> Text:
    left = event.scrubbed_text
    if text is None or left is None or all(words.strip() in left for words in _ANY_PLACEHOLDER.split(text)):
        return text
    return None


def _means_the_default(part: object) -> bool:
    """Whether a part of a fingerprint stands for the usual grouping, as Sentry's `{{ default }}` does."""
    return str(part).startswith("{{")


def _without_shapes(chosen: Chosen) -> Chosen:
    """Shapes vary with the data without end, so with them no repeat would be known as one."""
    return replace(
        chosen,
        cause=chosen.cause and _without_shapes(chosen.cause),
        context=chosen.context and _without_shapes(chosen.context),
        members=tuple(map(_without_shapes, chosen.members)),
        types=tuple((frame, name, cls, None) for frame, name, cls, _ in chosen.types),
    )


def _each_kind_first(members: tuple[ExceptionInfo, ...]) -> tuple[ExceptionInfo, ...]:
    """For a group that will be cut: a crowd of one failure must not push out another."""
    kinds: dict[object, ExceptionInfo] = {}
    for member in members:
        kinds.setdefault(frozenset(info.site for info in member.walk()), member)
    return tuple(dict.fromkeys((*kinds.values(), *members)))


def _attested_scalars(facts: Any, keys: tuple[str, ...]) -> Iterator[tuple[ProgramText, Any]]:
    return ((ProgramText(key), facts[key]) for key in keys if type(facts[key]) in _SCALARS)


def is_trace(ids: object) -> bool:
    """Whether these are a trace id and a span id. They come from outside, so they could be anything."""
    if not isinstance(ids, tuple | list) or not all(type(i) is str and _HEX.fullmatch(i) for i in ids):
        return False
    return list(map(len, ids)) == [32, 16]
