#!/usr/bin/env python3
"""Turns the logs of `make check` into junit.xml and conformance.md, in the current folder.

Usage: report.py LIBRARY FOLDER...
"""

import re
import sys
import xml.etree.ElementTree as xml
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

COLUMNS = ["PASS", "FAIL", "XFAIL", "SKIP"]
CASE_LINE = re.compile(r"^(PASS|FAIL|XFAIL|SKIP) (\S+)(?: \(([\d.]+) s\))?$", re.MULTILINE)
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass
class Case:
    name: str
    verdict: str
    output: str
    seconds: str = ""

    @property
    def reason(self):
        found = re.findall(rf"^{self.verdict}: (.*)", self.output, re.MULTILINE)
        return found[0] if found else "see the log"


def read_cases(result: Path):
    """A test is one case, unless its log has a line for each of several."""
    said = re.search(r"^:global-test-result: (\w+)", result.read_text(), re.MULTILINE)
    verdict = said[1] if said and said[1] in COLUMNS else "FAIL"
    log = NOT_IN_XML.sub("?", result.with_suffix(".log").read_text("utf-8", "replace"))
    if verdict == "SKIP" and "\nXFAIL: " in log:
        verdict = "XFAIL"
    cases, start = [], 0
    for line in CASE_LINE.finditer(log):
        cases.append(Case(line[2], line[1], log[start : line.start()], line[3]))
        start = line.end()
    # A crash or a timeout between cases has no line of its own.
    if not cases or (verdict == "FAIL" and all(case.verdict != "FAIL" for case in cases)):
        cases.append(Case(result.stem, verdict, log[start:]))
    return cases


def count(cases):
    return Counter(case.verdict for case in cases)


def junit(library, tests):
    root = xml.Element("testsuites", name=library)
    for test, cases in tests.items():
        counts = count(cases)
        suite = xml.SubElement(root, "testsuite", name=test, tests=str(len(cases)))
        suite.set("failures", str(counts["FAIL"]))
        suite.set("skipped", str(counts["SKIP"] + counts["XFAIL"]))
        for case in cases:
            entry = xml.SubElement(suite, "testcase", classname=test, name=case.name)
            if case.seconds:
                entry.set("time", case.seconds)
            if case.verdict == "FAIL":
                xml.SubElement(entry, "failure", message=case.reason).text = case.output[-65536:]
            elif case.verdict != "PASS":
                xml.SubElement(entry, "skipped", message=f"{case.verdict}: {case.reason}")
    return xml.ElementTree(root)


def table_row(name, cases):
    counts = count(cases)
    return f"| {name:38} |" + "".join(f" {counts[column] or '':5} |" for column in COLUMNS)


def conformance(library, tests):
    """The tests of the public interface get a row each, and other folders one in all."""
    rows, reasons = {}, Counter()
    for test, cases in tests.items():
        public = test.startswith(("test/api/", "test/apps/"))
        rows.setdefault(test if public else str(Path(test).parent), []).extend(cases)
        for case in cases:
            if case.verdict != "PASS":
                where = f"{test} {case.name}: " if case.verdict == "FAIL" else ""
                # There are dozens of ways in which UCX differs; junit.xml has each.
                reason = re.sub("(only Skiff promises this):.*", r"\1", case.reason)
                reasons[f"{case.verdict}: {where}{reason}"] += 1
    rows["Total"] = [case for cases in tests.values() for case in cases]
    lines = [f"# Conformance of {library}", ""]
    lines.append(f"| {'Cases':38} |" + "".join(f" {column:5} |" for column in COLUMNS))
    lines.append(f"| {'-' * 38} |" + " ----: |" * len(COLUMNS))
    lines += [table_row(name, cases) for name, cases in rows.items()]
    lines += ["", "A test named *.sim ran on a simulated CUDA driver, not on a GPU.", ""]
    lines += [f"- {reason} ({times})" for reason, times in sorted(reasons.items())]
    return "\n".join(lines) + "\n"


def main(library, *folders):
    results = sorted({path for folder in folders for path in Path(folder).rglob("*.trs")})
    tests = {str(path.with_suffix("")): read_cases(path) for path in results}
    if tests:
        junit(library, tests).write("junit.xml", "utf-8", xml_declaration=True)
        Path("conformance.md").write_text(conformance(library, tests), "utf-8")
        counts = count(case for cases in tests.values() for case in cases)
        totals = ", ".join(f"{column} {counts[column]}" for column in COLUMNS)
        print(f"Cases on {library}: {totals}. See conformance.md and junit.xml.")


if __name__ == "__main__":
    main(*sys.argv[1:])
