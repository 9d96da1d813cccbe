"""`schedleak doctor`."""

from typer import Exit

STYLES = {"ok": "green", "limited": "yellow", "missing": "bold red"}


def main() -> None:
    """Say what this machine can run, and what to do about the rest. It downloads nothing."""
    from rich.table import Column, Table
    from rich.text import Text

    from .. import doctor, terminal

    checks = doctor.examine()
    table = Table.grid(Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for check in checks:
        words = Text(check.found).append(f"\n{check.advice}" if check.advice else "", "bold")
        table.add_row(Text(check.status, STYLES[check.status]), check.subject, words)
    terminal.console().print(table, "")
    for ability in doctor.ABILITIES:
        lacking = [check.subject for check in checks if ability in check.prevents]
        verdict = f"Cannot run {ability}: see {', '.join(lacking)}." if lacking else f"Can run {ability}."
        terminal.say(verdict, "red" if lacking else "")
    raise Exit(4 if any(doctor.MODEL in check.prevents for check in checks) else 0)
