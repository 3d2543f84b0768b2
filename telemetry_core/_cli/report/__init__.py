"""`telemetry report`: one self-contained HTML page.

All text from a log is escaped, and the page's policy lets only its own script run.
"""

import base64
import hashlib
import html
from importlib.resources import files
from itertools import chain
from pathlib import Path

import click

from ..._base import count_of, printable
from ..issues import MAX_GROUPS, Group, Grouped, group_errors, histogram, utc
from ..options import level_option, locating_logs, output_option, program_name, since_option
from ..terminal import kept_view, sent_view, write_output

_BINS = 60
_SPARK_BINS = 24
_MAX_DETAIL = 20_000


@click.command(short_help="Write the errors as one HTML page.")
@locating_logs
@output_option
@click.option("--safe", is_flag=True, help="Use the stored safe forms alone, for a public bug report.")
@since_option
@level_option
def report(logs: list[Path], output: Path, safe: bool, since: float, level: str) -> None:
    """Write a page with a timeline, the groups of errors and their stacks."""
    grouped = group_errors(logs, level, since, safe_only=safe)
    write_output(output, _page(grouped, safe=safe).encode(), logs, private=not safe)
    warning = "It holds only safe forms." if safe else "It holds private data; use --safe for one to share."
    click.echo(printable(f"Wrote {output}. {warning}"), err=True)


def _page(grouped: Grouped, *, safe: bool) -> str:
    style, script = (
        files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("page.css", "page.js")
    )
    total = sum(len(group.times) for group in grouped.groups)
    summary = f"{count_of(total, 'event')} in {count_of(len(grouped.groups), 'group')}."
    if grouped.beyond_the_limit:
        summary += f" {grouped.beyond_the_limit:,} more fall beyond the limit of {MAX_GROUPS:,} groups."
    label = "Safe forms only: fit to share" if safe else "Holds private data: do not share"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'">
<title>Error report</title>
<style>{style}</style>
<header><h1>Error report</h1><span class="badge {"safe" if safe else "private"}">{label}</span></header>
<p>{summary}</p>
{_body(grouped, safe) if grouped.groups else ""}
<script>{script}</script>
</html>
"""


def _body(grouped: Grouped, safe: bool) -> str:
    start, end = span = grouped.span
    counts = histogram(chain.from_iterable(group.times for group in grouped.groups), span, _BINS)
    width = (int(end) - int(start) + 1) / _BINS
    tips = [f"{count_of(count, 'event')} from {utc(start + n * width)}" for n, count in enumerate(counts)]
    return f"""<figure>
<figcaption>Events over time. The highest bar is {max(counts):,}.</figcaption>
{_bars(counts, "timeline", tips)}
<div class="axis"><span>{utc(start)}</span><span>UTC</span><span>{utc(end)}</span></div>
</figure>
<input id="filter" type="search" placeholder="Filter by message, place, version or id"
  aria-label="Filter">
<p id="shown" aria-live="polite"></p>
{"".join(_group(group, span, safe) for group in grouped.groups)}"""


def _group(group: Group, span: tuple[float, float], safe: bool) -> str:
    record = group.latest
    views = {} if safe else {"Latest, as kept": kept_view(record).plain}
    if "safe" in record:
        views["Latest, safe form"] = sent_view(record["safe"]).plain
    panes = "".join(
        f"<section><h2>{name}</h2><pre>{_text(_cut(text))}</pre></section>" for name, text in views.items()
    )
    period = f"{utc(group.first)} to {utc(group.last)}"
    about = [record["level"], group.place, period, ", ".join(group.versions)]
    return f"""<details>
<summary><b class="count">{len(group.times):,}</b>
<span class="what"><span class="title">{_text(group.title)}</span>
<small>{" · ".join(_text(part) for part in about if part)}</small></span>
{_bars(histogram(group.times, span, _SPARK_BINS), "spark", [""] * _SPARK_BINS)}</summary>
<p><code>{_text(program_name())} show {_text(record["id"])}</code></p>
<div class="panes">{panes}</div>
</details>
"""


def _bars(counts: list[int], kind: str, tips: list[str]) -> str:
    bars = "".join(
        f'<rect x="{n}.1" y="{100 - height:.1f}" width="0.8" height="{height:.1f}">'
        f"{f'<title>{tip}</title>' if tip else ''}</rect>"
        for n, (count, tip) in enumerate(zip(counts, tips, strict=True))
        if count and (height := max(100 * count / max(counts), 3))
    )
    return (
        f'<svg class="{kind}" viewBox="0 0 {len(counts)} 100" preserveAspectRatio="none" '
        f'role="img" aria-label="Events over time">{bars}</svg>'
    )


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _cut(text: str) -> str:
    excess = len(text) - _MAX_DETAIL
    return f"{text[:_MAX_DETAIL]}\n<{excess} characters cut>" if excess > 0 else text


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
