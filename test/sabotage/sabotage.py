#!/usr/bin/env python3
"""Shows that a test which passes on Skiff fails on each fault of sabotages.ini.

`make sabotage` runs this. With no argument it only checks that every fault still fits the source.
"""

import configparser
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def sabotaged_text(fault):
    text = (SOURCE / "src" / fault["file"]).read_text()
    if text.count(fault["old"]) != 1:
        sys.exit(
            f"FAIL: expected `{fault['old']}` once in src/{fault['file']}, but it is there "
            f"{text.count(fault['old'])} times: update [{fault.name}] in sabotages.ini"
        )
    return text.replace(fault["old"], fault["new"])


def run_test(build, fault, libraries=None):
    """`libraries` is a folder whose libraries take the place of the build's."""
    settings = dict(os.environ, SKIFF_TEST_CASE=fault.get("case", "*"))
    if libraries:
        settings.update(SKIFF_TEST_PATIENCE="5", SKIFF_TEST_TIMEOUT="60")
        for name in "LD_LIBRARY_PATH", "SKIFF_TEST_LIBDIRS":
            settings[name] = ":".join(filter(None, [str(libraries), settings.get(name)]))
    command = ["sh", SOURCE / "test/common/run-test", build / "test" / fault["test"]]
    return subprocess.run(command, env=settings, capture_output=True, text=True, errors="replace")


def rebuild(copy, library, fault):
    """make takes a source in its own folder before the real one, and rebuilds only that."""
    path = Path(fault["file"])
    changed = copy / path.relative_to(library)
    changed.write_text(sabotaged_text(fault))
    flags = f"CPPFLAGS={os.environ['CPPFLAGS']} -w -iquote {SOURCE / 'src' / path.parent}"
    command = [os.environ["MAKE"], "-s", "-C", copy, "-o", "Makefile", flags, f"lib{library}.la"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def try_fault(build, fault):
    """Returns a verdict and its evidence."""
    test = build / "test" / fault["test"]
    if not test.with_suffix("").exists():
        return "SKIP", "this build lacks the test"
    subprocess.run([os.environ["MAKE"], "-s", "-C", test.parent, test.name], check=True)
    if run_test(build, fault).returncode != 0:
        return "BROKEN", "the test does not pass without the fault"

    # Beside the original, so that its Makefile's relative paths hold.
    library = fault["file"].split("/")[0]
    copy = build / "src" / f"{library}-sabotaged"
    shutil.copytree(build / "src" / library, copy, symlinks=True)
    try:
        rebuild(copy, library, fault)
        outcome = run_test(build, fault, copy / ".libs")
    finally:
        shutil.rmtree(copy)
    if outcome.returncode in (0, 77):
        return "MISSED", "the test did not fail"
    said = re.search(r"(?:FAIL:|LINE +\] ---) (.*)", outcome.stdout)
    return "CAUGHT", said[1] if said else f"exit status {outcome.returncode}"


def main(build=None, *names):
    faults = configparser.ConfigParser(interpolation=None)
    faults.read_string((Path(__file__).parent / "sabotages.ini").read_text())
    verdicts = []
    for name in names or faults.sections():
        if name not in faults:
            sys.exit(f"sabotages.ini has no [{name}]")
        fault = faults[name]
        sabotaged_text(fault)
        verdict, evidence = try_fault(Path(build), fault) if build else ("FITS", fault["file"])
        print(f"{verdict:6} {name:34} {fault['test']}: {evidence}", flush=True)
        verdicts.append(verdict)
    return "MISSED" in verdicts or "BROKEN" in verdicts


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
