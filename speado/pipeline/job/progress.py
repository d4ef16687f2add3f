"""What a job tells its user on standard error while it runs."""

import time
from datetime import timedelta

from rich import progress
from rich.console import Console

LOG_SECONDS = 30  # between lines, where there is no terminal to draw a bar on


class Progress:
    def __init__(self) -> None:
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = (progress.BarColumn(), progress.TextColumn("{task.description}"))
        self.bar = progress.Progress(
            *columns, console=self.console, transient=True, disable=not self.console.is_terminal, refresh_per_second=2
        )
        self.task = self.bar.add_task("Starting", total=None)
        self.started: tuple[float, int] | None = None  # when the first result came, and how much was done by then
        self.logged = time.monotonic()

    def __enter__(self) -> "Progress":
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def say(self, line: str) -> None:
        self.console.print(line.encode(errors="backslashreplace").decode())

    def show(self, done: int, total: int) -> None:
        """In characters. The total is an estimate until every file has been read."""
        now = time.monotonic()
        since, done_before = self.started = self.started or (now, done)
        line = f"{done / max(total, 1):.0%} of {total:,} characters"
        if now - since > 1 and done > done_before:
            speed = (done - done_before) / (now - since)
            line += f", {speed:,.0f} characters/s, {timedelta(seconds=round(max(total - done, 0) / speed))} left"
        self.bar.update(self.task, completed=done, total=total, description=line)
        if self.bar.disable and now - self.logged > LOG_SECONDS:
            self.logged = now
            self.say(line)
