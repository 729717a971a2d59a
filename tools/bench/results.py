"""What a benchmark is asked for, and what it finds."""

from dataclasses import dataclass, field

from tabulate import tabulate


@dataclass
class Settings:
    batches: list[int]
    size: list[int] | None
    precisions: list[str]
    exporters: list[str]
    timed: bool
    compiled: bool


@dataclass
class Row:
    work: str
    precision: str
    agrees: bool
    #: How the outputs were compared, with the figures.
    check: str
    launches: int
    activation_bytes: int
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
    return str(
        tabulate(
            [
                {
                    "work": row.work,
                    "precision": row.precision,
                    "outputs": f"{'agree' if row.agrees else 'DIFFER'}: {row.check}",
                    "launches": row.launches,
                    "clarinet ms": row.clarinet_ms,
                }
                | {
                    f"{peer} ms": f"{time:.3f} ({row.speedup[peer]:.2f}x)"
                    for peer, time in row.pytorch_ms.items()
                }
                for row in rows
            ],
            headers="keys",
            floatfmt=".3f",
        )
    )
