"""`make drills`: every incident and variant at once, in about seven minutes. ONLY picks some by name."""

import signal
import sys

from tests.dashboards.queries import panel_queries
from tests.drills.plan import DRILLS
from tests.drills.running import run_drills

signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers stop too.
drills = [drill for drill in DRILLS if drill.name.startswith(tuple(sys.argv[1:]) or "")]
if not drills:
    sys.exit(f"There is no such drill. Choose from: {', '.join(dict.fromkeys(drill.scene for drill in DRILLS))}")
panels = panel_queries() if len(drills) == len(DRILLS) else ()
print(f"Staging {len(drills)} drills. The slowest alert takes six minutes.", flush=True)
outcome = run_drills(drills, timeout=480, panels=panels)
print(outcome.table)
faults = [f"FAILED {name}: {fault}" for name, its_faults in outcome.faults.items() for fault in its_faults]
print("\n".join(faults) or "\nNo alert is missing, late or false." + " Every panel's queries had data." * bool(panels))
sys.exit(bool(faults))
