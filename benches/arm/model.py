"""Counts the instructions of ARM matmuls under qemu, and has llvm-mca model their cycles. `run` starts it.

Each matmul runs with some rows and with twice as many. The difference leaves out what does not grow with the
rows, such as the rounding of activations. llvm-mca gets excerpts of the code that grew, as it ran. It knows
nothing of memory or of branch prediction, so its figures are no measurements.
"""

import argparse
import re
import subprocess
from array import array
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

FORMATS = ["q4_0", "q4_1", "q5_0", "q8_0", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"]
CPUS = ["oryon-1", "cortex-x4"]
COLUMNS = 1024
# About as many rows as we unpack at once, so that what is done once for them all counts too.
ROWS = 160
TOKENS = [1, 4, 64]
MODELLED = 60_000
EXCERPTS = 29
# These make llvm-mca's input of objdump's lines. It would wait 100 cycles for a call.
FOR_ALL = [(r"\s*//.*", ""), (r"[0-9a-f]+ <.*>", "."), (r"^(bl|blr|ret)\b.*", "b .")]
# Oryon's model lacks these instructions, and gets their like.
FOR_ORYON = [
    (r"^[su]cvtf\s+(v\S+) (v\d+\.4s).*", r"fadd \1 \2, \2"),
    (r"^[su]shl\s+v", "add v"),
    (r"\.4b\[\d\]", ".16b"),
    (r"^ldu?r\w*\s+[wx](\d+), \[(\w+)(, #-?\d+)?\]$", r"ldp x\1, xzr, [\2]"),
    (r"^prfm\s+\w+, \[(\w+).*", r"ldp x30, xzr, [\1]"),
    (r"^(fmul|fadd)\s+s(\d+), s(\d+), s(\d+)", r"\1 v\2.4s, v\3.4s, v\4.4s"),
    (r"^mov\s+d(\d+), (v\d+)\.d.*", r"ext v\1.16b, \2.16b, \2.16b, #8"),
    (r"^movi\s+d(\d+)", r"movi v\1.2d"),
]


def rewrite(assembly: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        assembly = re.sub(pattern, replacement, assembly, flags=re.MULTILINE)
    return assembly


@dataclass
class Cost:
    """What so many multiply-adds took."""

    products: int
    instructions: int
    assembly: list[str]

    def an_instruction(self) -> float:
        return self.products / self.instructions

    def a_cycle(self, cpu: str) -> float:
        command = f"llvm-mca-22 -mtriple=aarch64 -mcpu={cpu} -iterations=1 -all-views=0 -summary-view"
        command += " -skip-unsupported-instructions=lack-sched"
        assembly = rewrite("\n".join(self.assembly), FOR_ORYON if cpu == "oryon-1" else [])
        report = subprocess.run(command.split(), input=assembly, capture_output=True, text=True, check=True)
        instructions, cycles = re.findall(
            r"^(?:Instructions|Total Cycles): +(\d+)", report.stdout, re.MULTILINE
        )
        if int(instructions) < 0.98 * len(self.assembly):
            raise SystemExit(f"the model of {cpu} lacks instructions:\n{report.stderr[:2000]}")
        return self.an_instruction() * int(instructions) / int(cycles)


def disassemble(program: Path) -> tuple[dict[int, str], int]:
    """Each instruction by its address, and the address of `mark`."""
    text = subprocess.check_output(
        ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", program], text=True
    )
    code = {
        int(address, 16): line for address, line in re.findall(r"^ +([0-9a-f]+):\t(.*)", text, re.MULTILINE)
    }
    return code, int(re.findall(r"^([0-9a-f]+) <mark>:", text, re.MULTILINE)[0], 16)


def length(block: int) -> int:
    return block & 0xFFFF


def excerpts(blocks: list[int]) -> list[int]:
    """Stretches from all over a long trace, with about as many instructions as llvm-mca is given."""
    share = min(1.0, MODELLED / sum(map(length, blocks)))
    stride = len(blocks) // EXCERPTS + 1
    return [
        block
        for start in range(0, len(blocks), stride)
        for block in blocks[start : start + round(stride * share)]
    ]


def measure(plugin: Path, command: list[str], cases: list[tuple[str, int]]) -> list[Cost]:
    code, mark = disassemble(Path(command[0]))
    shapes = [f"{name},{times * ROWS},{COLUMNS},{tokens}" for name, tokens in cases for times in (1, 2)]
    trace = subprocess.check_output(
        ["qemu-aarch64", "-cpu", "max,sve=off", "-plugin", str(plugin), *command, *shapes]
    )
    blocks = array("Q", trace)
    marks = (index for index, block in enumerate(blocks) if block >> 16 == mark)
    costs = []
    for _, tokens in cases:
        small, large = (blocks[next(marks) : next(marks)] for _ in range(2))
        grown = {
            block: [rewrite(code[(block >> 16) + 4 * index], FOR_ALL) for index in range(length(block))]
            for block in Counter(large) - Counter(small)
        }
        assembly = [
            line for block in excerpts([block for block in large if block in grown]) for line in grown[block]
        ]
        costs.append(
            Cost(ROWS * COLUMNS * tokens, sum(map(length, large)) - sum(map(length, small)), assembly)
        )
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder of the programs")
    parser.add_argument("--formats", nargs="+", default=FORMATS)
    parser.add_argument("--cpus", nargs="*", default=CPUS, help="llvm-mca's names of CPUs that have i8mm")
    arguments = parser.parse_args()
    work = arguments.work
    cases = [(name, tokens) for tokens in TOKENS for name in arguments.formats]
    commands = [
        side for isa in ("dotprod", "i8mm") for side in ([f"{work}/ours", isa], [f"{work}/ggml-{isa}"])
    ]
    print("Multiply-adds: ours, and then ggml's.\n")
    cycles = "".join(f" A cycle, {cpu} |" for cpu in arguments.cpus)
    print(f"| Format | Tokens | An instruction, dotprod | An instruction, i8mm |{cycles}")
    print("|---" * (4 + len(arguments.cpus)) + "|")
    sides = [measure(work / "trace.so", command, cases) for command in commands]
    with ThreadPoolExecutor() as pool:
        for (name, tokens), *costs in zip(cases, *sides, strict=True):
            figures = [cost.an_instruction() for cost in costs]
            runs = [pool.submit(cost.a_cycle, cpu) for cpu in arguments.cpus for cost in costs[2:]]
            figures += [run.result() for run in runs]
            cells = (
                f"{ours:.1f} / {theirs:.1f}" for ours, theirs in zip(figures[::2], figures[1::2], strict=True)
            )
            print(f"| {name.upper()} | {tokens} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
