"""What a benchmark is asked for, and what it finds."""

from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate


@dataclass
class Settings:
    batches: list[int]
    size: list[int] | None
    precisions: list[str]
    exporters: list[str]
    timed: bool
    compiled: bool
    seed: int = 0


@dataclass
class Row:
    work: str
    precision: str
    agrees: bool
    #: How the outputs were compared, with the figures.
    check: str
    #: As run_model gives it.
    report: dict[str, Any]
    clarinet_ms: float | None = None
    pytorch_ms: dict[str, float] = field(default_factory=dict)
    #: Each of PyTorch's times over clarinet's.
    speedup: dict[str, float] = field(default_factory=dict)

    def add_times(self, clarinet_ms: float, pytorch_ms: dict[str, float]) -> None:
        """A time counts only if the output was right."""
        if self.agrees:
            self.clarinet_ms, self.pytorch_ms = clarinet_ms, pytorch_ms
            self.speedup = {peer: time / clarinet_ms for peer, time in pytorch_ms.items()}


def table(rows: list[Row]) -> str:
    lines: list[list[object]] = []
    for row in rows:
        verdict = f"{'agree' if row.agrees else 'DIFFER'}: {row.check}"
        ours = [
            row.work,
            row.precision,
            verdict,
            row.report["launches"],
            round(row.report["device_bytes"] / 1e6),
            row.clarinet_ms,
        ]
        for index, (peer, time) in enumerate(row.pytorch_ms.items()):
            lines.append(
                [*(ours if index == 0 else [None] * len(ours)), peer, time, f"{row.speedup[peer]:.2f}x"]
            )
        if not row.pytorch_ms:
            lines.append(ours)
    headers = ["work", "type", "outputs", "launches", "MB", "ms", "peer", "ms", "speed-up"]
    return str(tabulate(lines, headers[: max(map(len, lines))], floatfmt=".3f"))
