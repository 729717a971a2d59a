"""clarinet's side: run_model, called as a user would."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch


@dataclass
class Result:
    outputs: dict[str, torch.Tensor]
    report: dict[str, Any]

    @property
    def median_ms(self) -> float:
        return float(self.report["latency_ms"]["median"])


@dataclass
class Runner:
    command: Path
    folder: Path
    flags: list[str]
    device: str = ""

    def run(
        self,
        model: Path,
        inputs: dict[str, torch.Tensor],
        precision: str,
        timed: bool = False,
        flags: Sequence[str] = (),
    ) -> Result:
        outputs, report_file = self.folder / "outputs", self.folder / "report.json"
        for stale in outputs.glob("*.npy"):
            stale.unlink()
        command = [self.command, model, "-o", outputs, "--report", report_file, "--precision", precision]
        for name, tensor in inputs.items():
            np.save(self.folder / f"{name}.npy", tensor.cpu().contiguous().numpy())
            command += ["-i", f"{name}={self.folder / name}.npy"]
        command += [*self.flags, *flags] + ["--bench"] * timed
        if subprocess.run([str(word) for word in command], stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit(1)
        report = json.loads(report_file.read_text())
        self.device = report["device"]
        return Result({file.stem: torch.from_numpy(np.load(file)) for file in outputs.glob("*.npy")}, report)
