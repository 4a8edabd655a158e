"""Runs every benchmark, or the named ones, each in a new process: python -m benchmarks [NAME ...]"""

import subprocess
import sys
from pathlib import Path

available = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
chosen = sys.argv[1:] or available
if unknown := set(chosen) - set(available):
    sys.exit(f"no benchmark named {', '.join(sorted(unknown))}; choose from {', '.join(available)}")
failures = 0
for name in chosen:
    print(f"\n{name}", flush=True)
    failures += subprocess.run([sys.executable, "-m", f"benchmarks.bench_{name}"]).returncode != 0
sys.exit(failures)
