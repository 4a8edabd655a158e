"""`python -m tests.outages [PROGRAM ...]` scores the programs in staged/, or those given."""

import sys
from pathlib import Path

from tests.outages.scoring import score

programs = [Path(name).resolve() for name in sys.argv[1:]] or sorted(
    Path(__file__).with_name("staged").glob("[!_]*.py")
)
named = 0
for program in programs:
    result = score(program)
    named += result.seconds is not None
    verdict = "MISSED" if result.seconds is None else f"named in {result.seconds:.0f} s"
    print(f"{program.stem}: {verdict}, with {len(result.causes)} cause(s)\n{result}", flush=True)
print(f"{named} of {len(programs)} named")
sys.exit(named < len(programs))
