"""`telemetry init`: write a commented config."""

import re
from importlib.resources import files
from pathlib import Path

import click

from .._base import printable


@click.command()
@click.argument("file", default="telemetry.toml", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--app", help="The name of your package or script.  [default: this directory's name]")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def init(file: Path, app: str | None, force: bool) -> None:
    """Write a config file that lists every setting."""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", (app or Path.cwd().name).removesuffix(".py")).strip("_") or "app"
    name = f"app_{name}" if name[0].isdigit() else name
    is_package = any(Path(root, name).is_dir() for root in (".", "src"))
    text = files("telemetry_core._cli").joinpath("template.toml").read_text(encoding="utf-8")
    text = text.replace('["myapp"]', f'["{name}"]' if is_package else '["myapp", "__main__"]', 1)
    try:
        with open(file, "w" if force else "x", encoding="utf-8") as output:
            output.write(text.replace("myapp", name).replace("MYAPP", name.upper()))
    except FileExistsError:
        raise click.ClickException(printable(f"{file} exists; use --force to replace it")) from None
    except OSError as error:
        raise click.ClickException(printable(f"cannot write {file}: {error.strerror}")) from error
    click.echo(printable(f'Wrote {file}. Check its `packages`, and call configure("{file}").'))
    click.echo(f'Nothing is sent until you set enable = ["sentry"] there, and a DSN in {name.upper()}_DSN.')
