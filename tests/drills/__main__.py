"""`make drills`: every incident and variant at once, in about seven minutes."""

import signal
import sys

from tests.dashboards.queries import panel_queries
from tests.drills.plan import DRILLS
from tests.drills.running import run_drills

signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers stop too.
panels = panel_queries()
print(f"Staging {len(DRILLS)} drills. The slowest alert takes six minutes.", flush=True)
outcome = run_drills(DRILLS, timeout=480, panels=panels)
print(outcome.table)
faults = [f"FAILED {name}: {fault}" for name, its_faults in outcome.faults.items() for fault in its_faults]
print("\n".join(faults) or f"\nNo alert is missing, late or false, and all {len(panels)} panel queries had data.")
sys.exit(bool(faults))
