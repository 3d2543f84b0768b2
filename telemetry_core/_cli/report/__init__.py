"""`telemetry report`: one self-contained HTML page."""

from pathlib import Path

import click

from ..._base import printable
from ..issues import group_errors
from ..options import level_option, locating_logs, output_option, since_option
from ..terminal import reading, report_skipped, write_output
from .page import page


@click.command(short_help="Write the errors as one HTML page.")
@locating_logs
@output_option
@click.option("--safe", is_flag=True, help="Use the stored safe forms alone, for a public bug report.")
@since_option
@level_option
def report(logs: list[Path], output: Path, safe: bool, since: float, level: str) -> None:
    """Write a page with a timeline, the groups of errors and their stacks."""
    grouped = group_errors(logs, level, since, safe_only=safe)
    write_output(output, page(grouped, safe=safe).encode(), logs, private=not safe)
    warning = "It holds only safe forms." if safe else "It holds private data; use --safe for one to share."
    click.echo(printable(f"Wrote {output}. {warning}"), err=True)
