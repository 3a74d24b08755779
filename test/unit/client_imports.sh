#!/bin/sh
# The libraries export every symbol that real clients import, and nothing under a foreign name.
set -eu
export LC_ALL=C

echo "$SKIFF_TEST_LIBDIRS" | tr : '\n' | while read -r folder; do
    find "$folder" -maxdepth 1 -name 'libuc[mpst].so.0' -exec nm -D --defined-only -P {} \;
done | cut -d ' ' -f 1 | sort -u >exported
grep -v '^#' "${abs_srcdir:?}/client_imports.txt" | sort -u >imported

{
    comm -13 exported imported | sed 's/$/ is imported by a client, but not exported/'
    sed -E '/^(uc[mpst]_|skiff_|void_class$|__odr_asan)/d; s/$/ is exported by accident/' exported
} >faults
sed 's/^/FAIL: /' faults
echo "$(wc -l <imported) symbols imported, $(wc -l <exported) exported"
[ -s imported ] && [ ! -s faults ]
