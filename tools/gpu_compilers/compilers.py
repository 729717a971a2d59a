"""Each vendor's compiler, as scripts/compile_for_gpus sets it up, and what its output says of a kernel."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

MULTIPLY = re.compile(r"dpas|mad$|mul$|dp4a|v_(dual_|pk_)?(fma|mac|mad_f|mul_f|dot)|v_wmma|v_mfma|FMA\.|IDP")
# These take no slot of an arithmetic, memory or scalar unit.
BOOKKEEPING = re.compile(r"s_wait|s_delay|s_nop|s_clause|sync\.|NOP")


@dataclass
class Built:
    scratch_bytes: int
    # The instructions of each loop.
    loops: list[list[str]]

    def multiply_share(self) -> float | None:
        """In the innermost of the loops with the most multiplies."""
        counted = [[each for each in loop if not BOOKKEEPING.match(each)] for loop in self.loops]
        sizes = [(sum(bool(MULTIPLY.match(each)) for each in loop), len(loop)) for loop in counted]
        most = max((multiplies for multiplies, _ in sizes), default=0)
        return max(count / size for count, size in sizes if count >= 0.7 * most) if most else None


def _run(*command: object, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, command)), env=os.environ | variables, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        raise RuntimeError(
            next(iter(re.findall(r".*(?:error|panicked).*", done.stdout + done.stderr)), done.stderr[-200:])
        )
    return done.stdout + done.stderr


def _options(file: Path) -> list[str]:
    return file.read_text().partition("\n")[0].split()[1:]


def _total(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def _labelled_loops(assembly: str) -> list[list[str]]:
    names: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for line in assembly.splitlines():
        words = re.sub(r"^\s*\([^)]*\)", "", re.split(r"//|;", line)[0]).split()
        if words and words[0].endswith(":"):
            labels[words[0][:-1]] = len(names)
        elif words and not words[0].startswith("."):
            names.append(words[0])
            if re.match(r"jmpi|goto|while|s_c?branch", words[0]):
                loops += [names[labels[word] :] for word in words[1:] if word in labels]
    return loops


def intel(device: str, file: Path) -> Built:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        binary = folder / "kernel.bin"
        _run(
            "ocloc",
            "compile",
            "-q",
            "-file",
            file,
            "-device",
            device,
            "-options",
            " ".join(_options(file)),
            "-o",
            binary,
        )
        _run("ocloc", "disasm", "-file", binary, "-device", device, "-dump", folder)
        scratch = _total(r"(?:spill|private)_size: *(\d+)", (folder / ".ze_info").read_text())
        return Built(
            scratch, _labelled_loops((folder / f".text.{file.name.partition('.')[0]}.asm").read_text())
        )


def amd(device: str, file: Path) -> Built:
    text = _run(
        "amd-clang",
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-O3",
        f"-mcpu={device}",
        *_options(file),
        "-S",
        file,
        "-o",
        "-",
    )
    # A callable copy of the kernel may come before or after it.
    code, _, facts = text.partition(f"\n{file.name.partition('.')[0]}:")[2].partition("; Kernel info")
    return Built(int(re.findall(r"ScratchSize: (\d+)", facts)[0]), _labelled_loops(code))


def radeon(device: str, file: Path) -> Built:
    return Built(_total(r"private bytes: (\d+)", _run("radeon", file, AMDGPU_GPU_ID=device)), [])


def mali(file: Path) -> Built:
    text = _run("mali", file, BIFROST_MESA_DEBUG="shaderdb,shaders")
    names: list[str] = []
    loops = []
    for line in re.findall(r"^   ([A-Z].*)$", text, re.MULTILINE):
        names.append(line.split()[0])
        if back := re.match(r"BRANCHZ.*offset:-(\d+)", line):
            loops.append(names[-int(back[1]) :])
    spills = int(re.findall(r"(\d+):\d+ spills", text)[-1])
    return Built(max(4 * spills, _total(r"private bytes: (\d+)", text)), loops)


COMPILERS: dict[str, Callable[[Path], Built]] = {
    **{name: partial(intel, name) for name in ("tgllp", "dg2", "bmg")},
    **{name: partial(amd, name) for name in ("gfx90c", "gfx1030", "gfx1100", "gfx1201", "gfx942")},
    "navi31": partial(radeon, "navi31"),
    "g610": mali,
}
