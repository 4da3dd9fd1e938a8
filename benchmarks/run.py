"""Runs every bench_*.py beside this file, or those named: `make bench ONLY=runtime`."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    found = {path.stem[6:]: path for path in sorted(Path(__file__).parent.glob("bench_*.py"))}
    if unknown := set(sys.argv[1:]) - set(found):
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(found)}.")
    for name in sys.argv[1:] or found:
        print(f"\n## {name}\n\n| Work | Measured | Target | |\n|---|---|---|---|", flush=True)
        subprocess.run([sys.executable, found[name]], check=True)
