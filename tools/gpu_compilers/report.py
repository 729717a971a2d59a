"""The body of scripts/compile_for_gpus."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compilers import COMPILERS, Built

DENSE_KERNELS = ("tiled", "registers", "subgroup", "matrix")


def check(target: str, files: list[Path]) -> int:
    """Gives how many programs fail."""

    def build(file: Path) -> Built | RuntimeError:
        try:
            return COMPILERS[target](file)
        except RuntimeError as error:
            return error

    failed = 0
    shares: dict[str, list[float]] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for file, built in zip(files, pool.map(build, files), strict=True):
            kernel, variant, dtype, _ = file.stem.split(".")
            if isinstance(built, RuntimeError) or built.scratch_bytes:
                fault = (
                    built if isinstance(built, RuntimeError) else f"{built.scratch_bytes} bytes of scratch"
                )
                print(f"{target}: FAILED {file.name}: {fault}", flush=True)
                failed += 1
            if isinstance(built, Built) and kernel in DENSE_KERNELS and (share := built.multiply_share()):
                shares.setdefault(f"{variant} in {dtype}", []).append(share)
    for name, found in shares.items():
        print(f"{target}: {name}: {min(found):.0%} to {max(found):.0%} multiplies")
    print(f"{target}: {len(files) - failed} of {len(files)} programs pass", flush=True)
    return failed


def main() -> int:
    parser = argparse.ArgumentParser("scripts/compile_for_gpus")
    parser.add_argument("--targets", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    parser.add_argument("--models", nargs="+", type=Path, required=True, help="ONNX or stored models")
    parser.add_argument("--sample", action="store_true", help="one program for each kernel, variant and type")
    parser.add_argument("--only", default="*", help="a pattern of kernel.variant.type")
    arguments = parser.parse_args()
    failed = 0
    for target in arguments.targets:
        with tempfile.TemporaryDirectory() as folder:
            command = ["build/bin/dump_kernels", target, folder, *arguments.models]
            subprocess.run(command + ["--sample"] * arguments.sample, check=True)
            failed += check(target, sorted(Path(folder).glob(f"{arguments.only}.*.cl")))
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
