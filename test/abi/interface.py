"""Lists every fact of the binary interface that a set of headers and libraries defines."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

LIBRARIES = ("libucm", "libucs", "libuct", "libucp")
CC = shlex.split(os.environ.get("CC", "cc"))
RECORDS = ("Struct", "Union")


def skip(reason: str) -> NoReturn:
    print(f"SKIP: {reason}")
    sys.exit(77)


def output(command: list[str], stdin: str = "") -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def exports(folders: list[str]) -> dict[str, str]:
    """Describes each symbol of the four libraries: where it is and, for data, its size."""
    symbols = {}
    for library in LIBRARIES:
        paths = [Path(folder, f"{library}.so.0") for folder in folders]
        path = next((path for path in paths if path.exists()), None)
        if not path:
            sys.exit(f"FAIL: no {library}.so.0 in {folders}")
        for line in output(["nm", "-D", "--defined-only", "-P", str(path)]).splitlines():
            name, kind, *numbers = line.split()
            size = int(numbers[1], 16) if len(numbers) > 1 else 0
            what = "function" if kind in "TWi" else f"{size} bytes of data"
            symbols[name] = f"{what} in {library}"
    return symbols


def skiff_exports() -> dict[str, str]:
    return exports(os.environ["SKIFF_TEST_LIBDIRS"].split(":"))


def installed_headers() -> Headers:
    root = Path(os.environ["INSTALLED_HEADERS"])
    return Headers(root, sorted(str(path.relative_to(root)) for path in root.rglob("*.h")))


class Headers:
    """What some headers under one root declare, as the compiler sees it."""

    def __init__(self, root: Path, names: list[str]) -> None:
        if not shutil.which("castxml"):
            skip("castxml, which reads the headers, is not installed")
        self.root = root
        self.names = names
        # UCX's tl.h refuses to be included ahead of uct.h.
        ordered = sorted(names, key=lambda name: name == "uct/api/tl.h")
        self.source = "".join(f"#include <{name}>\n" for name in ordered)
        self.flags = ["-D_GNU_SOURCE", "-w", f"-I{root}", "-x", "c"]

        Path("headers.c").write_text(self.source)
        output(["castxml", "--castxml-output=1", *self.flags, "headers.c", "-o", "headers.xml"])
        self.nodes = {
            node.attrib["id"]: node for node in ElementTree.parse("headers.xml").getroot()
        }
        # The compiler's builtins appear where they are first used, marked as artificial.
        self.declared = [
            node
            for node in self.nodes.values()
            if "file" in node.attrib
            and self.owns(self.linked(node, "file").attrib["name"])
            and not node.get("artificial")
        ]
        for node in self.nodes.values():
            if node.tag == "Typedef":
                self.name_after_typedef(node)

    def owns(self, path: str) -> bool:
        return path.startswith(f"{self.root}/uc")

    def linked(self, node: Element, link: str = "type") -> Element:
        target = self.nodes[node.attrib[link]]
        return self.linked(target) if target.tag == "ElaboratedType" else target

    def name_after_typedef(self, typedef: Element) -> None:
        """Lets a structure or enumeration that has no tag go by its typedef, less the _t."""
        target = self.linked(typedef)
        if target.get("name") == "":
            target.set("name", typedef.attrib["name"].removesuffix("_t"))

    def spell(self, node: Element) -> str:
        """Spells a type with no typedefs, so that equal types read the same."""
        if node.tag == "Typedef":
            return self.spell(self.linked(node))
        if node.tag == "CvQualifiedType":
            words = [word for word in ("const", "volatile") if node.get(word)]
            return " ".join([self.spell(self.linked(node)), *words])
        if node.tag == "PointerType":
            return self.spell(self.linked(node)) + " *"
        if node.tag == "ArrayType":
            length = int(node.attrib["max"]) + 1 if node.get("max") else ""
            return f"{self.spell(self.linked(node))}[{length}]"
        if node.tag in ("Function", "FunctionType"):
            # A qualifier on the argument itself is no part of the function's type.
            arguments = [
                self.spell(self.linked(item)).removesuffix(" const") if item.get("type") else "..."
                for item in node
            ]
            return f"{self.spell(self.linked(node, 'returns'))} ({', '.join(arguments)})"
        if node.tag == "FundamentalType":
            return node.attrib["name"]
        return f"{node.tag.lower()} {node.get('name', '')}".strip()

    def members(self, record: Element, path: str, start: int = 0) -> dict[str, str]:
        """Places each member, and the members of those whose type has no name of its own."""
        facts = {}
        for member in (self.nodes[key] for key in record.get("members", "").split()):
            if member.tag != "Field":
                continue
            kind, bit = self.linked(member), start + int(member.attrib["offset"])
            name = f"{path}.{member.attrib['name']}".rstrip(".")
            if member.get("name"):
                width = f":{member.get('bits')}" if member.get("bits") else ""
                facts[f"member {name}"] = f"{self.spell(kind)}{width} at byte {bit / 8:g}"
            while kind.tag in ("ArrayType", "CvQualifiedType"):
                kind = self.linked(kind)
            if kind.tag in RECORDS and not kind.get("name"):
                facts.update(self.members(kind, name, bit))
        return facts

    def facts(self) -> dict[str, str]:
        """Maps "KIND NAME" to the layout, value or type of all but inline functions."""
        facts = {}
        for node in self.declared:
            name = node.get("name")
            if node.tag == "Enumeration":
                facts.update({f"constant {item.get('name')}": item.attrib["init"] for item in node})
            if not name:
                continue
            if node.tag in (*RECORDS, "Enumeration") and not node.get("incomplete"):
                size, alignment = (int(node.attrib[key]) // 8 for key in ("size", "align"))
                facts[f"size {name}"] = (
                    f"{node.tag.lower()} of {size} bytes, aligned to {alignment}"
                )
                facts.update(self.members(node, name))
            elif node.tag in ("Typedef", "Variable"):
                facts[f"{node.tag.lower()} {name}"] = self.spell(self.linked(node))
            elif node.tag == "Function" and not node.get("static"):
                facts[f"function {name}"] = self.spell(node)
        return facts

    def symbols(self) -> set[str]:
        """The functions and variables that a library must provide."""
        return {
            node.attrib["name"]
            for node in self.declared
            if node.tag in ("Function", "Variable") and not node.get("static")
        }

    def macros(self) -> dict[str, str]:
        """Expands each object-like macro that has a body."""
        names, owned = [], False
        for line in output([*CC, *self.flags, "-E", "-dD", "-"], self.source).splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                owned = self.owns(marker[1])
            elif owned and (definition := re.match(r"#define (\w+) +\S", line)):
                names.append(definition[1])
        uses = "".join(f'@ "{name}" {name}\n' for name in names)
        text = output([*CC, *self.flags, "-E", "-P", "-"], self.source + uses)
        return dict(re.findall(r'^@ "(\w+)" *(.*)', text, re.MULTILINE))

    def value(self, macro: str) -> str | None:
        """Evaluates a macro. One that stands for an attribute or a statement has no value."""
        program = f"""{self.source}
            #include <stdio.h>
            static const __typeof__({macro}) value = {macro};
            int main(void) {{ return !fwrite(&value, sizeof(value), 1, stdout); }}"""
        command = [*CC, *self.flags, "-", "-o", "value"]
        if subprocess.run(
            command, input=program.encode(), capture_output=True, check=False
        ).returncode:
            return None
        data = subprocess.check_output("./value")
        return f"{int.from_bytes(data, sys.byteorder):#x} in {len(data)} bytes"
