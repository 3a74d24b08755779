#!/usr/bin/env python3
"""Every layout, constant, prototype and exported symbol of Skiff's is as UCX 1.22 has it."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

import interface

# Skiff has all that these declare. Of the other headers it has the part that clients use.
COMPLETE_HEADERS = ["ucp/api/ucp.h", "ucp/api/device/ucp_host.h"]

# What Skiff may add: typedefs, its own names, and padding for members that no client touches.
ADDITION = re.compile(r"^typedef |[ .](skiff_|SKIFF_|reserved|unused)")

checked: Counter[str] = Counter()
failures = []


def compare(ours: dict[str, str], theirs: dict[str, str]) -> None:
    for name, value in ours.items():
        if name not in theirs and ADDITION.search(name):
            continue
        checked[name.split()[0]] += 1
        if value != theirs.get(name):
            failures.append(f"{name}\n    UCX:   {theirs.get(name, 'absent')}\n    Skiff: {value}")


def compare_macros(ours: interface.Headers, theirs: interface.Headers) -> None:
    """Equal expansions have equal values, so only the others need compiling."""
    their_text = theirs.macros()
    for name, text in ours.macros().items():
        key = f"macro {name}"
        if text == their_text.get(name):
            checked["macro"] += 1
        elif value := theirs.value(name):
            compare({key: ours.value(name) or "no value"}, {key: value})
        elif value := ours.value(name):
            compare({key: value}, {})


def require_complete(ours: interface.Headers, root: Path) -> None:
    theirs = interface.Headers(root, COMPLETE_HEADERS)
    wanted = theirs.facts().keys() | {f"macro {name}" for name in theirs.macros()}
    present = ours.facts().keys() | {f"macro {name}" for name in ours.macros()}
    failures.extend(
        f"{name} is missing" for name in sorted(wanted - present) if " ucp_" in name.lower()
    )


def as_facts(symbols: dict[str, str]) -> dict[str, str]:
    return {f"symbol {name}": what for name, what in symbols.items()}


def main() -> int:
    prefix = os.environ.get("REFERENCE_UCX")
    if not prefix:
        interface.skip("no UCX 1.22 to compare with (configure --with-reference-ucx=PREFIX)")
    root = Path(prefix, "include")
    ours = interface.installed_headers()
    theirs = interface.Headers(root, [name for name in ours.names if (root / name).exists()])

    libraries = [*Path(prefix).glob("lib*/libucp.so.0"), *Path(prefix).glob("lib/*/libucp.so.0")]
    their_exports = interface.exports([str(path.parent) for path in libraries])

    our_facts, their_facts = ours.facts(), theirs.facts()
    for name in their_exports:
        if f"function {name}" not in their_facts and our_facts.pop(f"function {name}", None):
            print(f"UCX exports {name} but installs no prototype to compare with")

    compare(our_facts, their_facts)
    compare_macros(ours, theirs)
    compare(as_facts(interface.skiff_exports()), as_facts(their_exports))
    require_complete(ours, root)

    for failure in failures:
        print(f"FAIL: {failure}")
    print(f"Compared in {len(ours.names)} headers: {dict(checked)}; {len(failures)} differ")
    return 1 if failures else 0


sys.exit(main())
