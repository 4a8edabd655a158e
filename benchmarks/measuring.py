"""Side-by-side measurement, so that drift in the machine's speed falls on every contender alike."""

import random
from statistics import median


def interleave(contenders, rounds):
    """Call each contender once a round, in a seeded random order. Returns each one's results by name."""
    shuffler = random.Random(0)
    results = {name: [] for name in contenders}
    for measure in contenders.values():
        measure()  # Warm up.
    for _ in range(rounds):
        for name in shuffler.sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return results


def median_ratio(ours, theirs):
    return median(one / other for one, other in zip(ours, theirs, strict=True))


def report(what, value, unit="", *, at_most=None, at_least=None):
    verdict = ""
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    print(f"  {what:<72} {value:>9.3f} {unit:<12} {verdict}".rstrip(), flush=True)
