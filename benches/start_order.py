"""Writes src/link/start.ld, the list of the functions that an engine runs before it idles.

Run it on a release build when idle.py shows that the list has gone stale. It needs valgrind.
"""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from idle import FLOW, SETTLE_SECONDS, visit
from measure import arguments

SCRIPT = Path(__file__).parent.parent / "src/link/start.ld"
HEAD = """/* Written by benches/start_order.py. A name that no longer matches only costs memory. */
SECTIONS {
  .rodata.start : { *(.rodata.cst* .rodata.str*) *.flowfile.*(.rodata*) }
} INSERT BEFORE .rodata;
SECTIONS {
  .text.start : {
"""
TAIL = "  }\n} INSERT BEFORE .text;\n"


def functions_run(binary: Path, folder: Path) -> set[str]:
    """Of the binary itself, by an engine that starts, is visited, idles and is stopped."""
    profile = folder / "profile"
    command = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={profile}"]
    command += ["--demangle=no", "--compress-strings=no", "--separate-recs=1"]
    command += [str(binary), "run", "flow.yaml", "--listen", "0"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, text=True
    ) as engine:
        try:
            assert engine.stdout
            visit(engine.stdout.readline().split()[-1])
            time.sleep(SETTLE_SECONDS)
        finally:
            engine.terminate()
    names, is_ours = set(), False
    for line in profile.read_text().splitlines():
        if line.startswith("ob="):
            is_ours = line == f"ob={binary}"
        elif is_ours and (found := re.fullmatch(r"fn=([A-Za-z_][\w.$]*)", line)):
            names.add(found[1])
    return names


def pattern(symbol: str) -> str:
    """Matches `symbol` in any build, whatever its hashes."""
    if symbol.startswith("_R"):
        # The standard library is mangled another way, and small enough to take whole.
        return "_R*"
    if symbol.startswith(("mi_", "_mi_")):
        return symbol[: symbol.index("mi_")] + "mi_*"
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol)


def main() -> None:
    args = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder = Path(scratch)
        (folder / "in").mkdir()
        (folder / "flow.yaml").write_text(FLOW)
        patterns = sorted(
            set(map(pattern, functions_run(args.binary.resolve(), folder)))
        )
    lines = (f"    *(.text*.{it})\n" for it in patterns)
    SCRIPT.write_text(HEAD + "".join(lines) + TAIL)


if __name__ == "__main__":
    main()
