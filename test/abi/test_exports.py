#!/usr/bin/env python3
"""Every function and variable that the installed headers declare is exported by a library."""

import sys

import interface

declared = interface.installed_headers().symbols()
missing = declared - interface.skiff_exports().keys()
for name in sorted(missing):
    print(f"FAIL: {name} is declared, but no library exports it")
print(f"{len(declared)} symbols declared, {len(missing)} missing")
sys.exit(1 if missing or not declared else 0)
