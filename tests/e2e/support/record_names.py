"""The names of a tuning and of a calibration: digests of all that each depends on, as fc50262 made them."""

import hashlib
import json


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def tuning(path, size, nanoseconds, cpu, threads, are_fixed, version):
    """For a model on CPUs that are all alike, with the default kernels and cache."""
    modified = f"SystemTime {{ tv_sec: {nanoseconds // 10**9}, tv_nsec: {nanoseconds % 10**9} }}"
    settings = f"({threads}, {json.dumps(are_fixed)}, [], Auto, F16)"
    subject = f'("{path}", {size}, {modified}, "{cpu}", {settings}, "{version}")'
    return f"tuning/{digest(subject)}.json"


def calibration(engine):
    return f"calibration/{digest(json.dumps(engine, separators=(',', ':'), ensure_ascii=False))}.json"
