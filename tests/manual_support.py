"""Reads the commands of a Markdown page, and runs them as its reader would.

In a page, a block marked `sh` is run. A command must exit with 0, unless it ends in `# exits with N`. A block
marked `text` is part of what the command before it prints, though its numbers may differ. No other kind of
block is allowed, so that a command cannot go untested.
"""

import re
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
WALKTHROUGHS = sorted((ROOT / "docs" / "walkthroughs").glob("*.md"))
MARKDOWN = MarkdownIt("commonmark").enable("table")

# A here-document, or else one line with its continuation lines.
COMMAND = re.compile(r"^[^\n]*<<'(\w+)'\n.*?^\1$|^(?:[^\n]*\\\n)*[^\n]+", re.MULTILINE | re.DOTALL)
REAL_TARGET = re.compile(r"\b(kube|kube-src|yunikorn)@|\b(go|kube):|--real\b|\$PID\b")
FIGURE = re.compile(r"\d[\d,.]*(?: (?:[KMG]i)?B\b)?")
TABLE_RULE = re.compile("─+")


@dataclass
class Step:
    command: str
    printed: list[str] = field(default_factory=list)  # lines that the page shows as its output

    @property
    def exit_code(self):
        stated = re.search(r"# exits with (\d+)", self.command)
        return int(stated[1]) if stated else 0

    @property
    def needs_a_binary(self):
        return bool(REAL_TARGET.search(self.command))


def steps(page):
    found = []
    for token in MARKDOWN.parse(page.read_text()):
        if token.type == "fence" and token.info == "sh":
            found += [Step(command[0]) for command in COMMAND.finditer(token.content)]
        elif token.type == "fence" and token.info == "text":
            found[-1].printed += token.content.splitlines()
        elif token.type in ("fence", "code_block"):
            raise ValueError(f"{page}:{token.map[0] + 1}: mark this block as sh or text")
    return found


def follow(steps, folder, logs, environment):
    """Run the steps in one shell, so that `cd` and variables last, and check each against its page."""
    logs.mkdir()
    script = ""
    for number, step in enumerate(steps):
        log = shlex.quote(str(logs / str(number)))
        script += f"{{\n{step.command}\n}} > {log}.txt 2>&1\ncode=$?\necho $code > {log}.code\n"
        script += f"[ $code = {step.exit_code} ] || exit\n"
    subprocess.run(["bash", "-c", script], cwd=folder, env=environment, stdin=subprocess.DEVNULL, check=False)
    for number, step in enumerate(steps):
        output = (logs / f"{number}.txt").read_text()
        assert int((logs / f"{number}.code").read_text()) == step.exit_code, f"{step.command}\n{output}"
        for line in step.printed:
            assert _wording(line) in _wording(output), f"{step.command}\ndid not print {line!r}:\n{output}"


def _wording(text):
    return " ".join(FIGURE.sub("N", TABLE_RULE.sub("", text)).split())
