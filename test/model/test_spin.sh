#!/bin/sh
# Has spin search every state of each model, and find the fault in each of its broken variants.
set -eu

if ! command -v spin >/dev/null || ! command -v gcc >/dev/null; then
    echo "SKIP: needs spin, and gcc for it"
    exit 77
fi

# expect ERRORS MODEL VARIANT. The search ends at its first error.
expect() {
    spin -a -DBROKEN="$3" "${srcdir:?}/$2.pml" >/dev/null
    gcc -w -DSAFETY -o pan pan.c
    ./pan -b -m100000 -w20 -n >result || true
    if ! grep -q "errors: $1\$" result || grep -qE 'too small|exceeded|out of memory' result; then
        cat result
        echo "FAIL: expected $1 errors in $2.pml with BROKEN=$3"
        exit 1
    fi
    echo "$2.pml with BROKEN=$3: $(grep -E '^pan:1|states, stored' result | head -n 1)"
}

expect 0 ring 0
expect 1 ring 1
expect 1 ring 2
expect 0 sleep 0
expect 1 sleep 1
expect 1 sleep 2
expect 1 sleep 3
expect 1 sleep 4
expect 1 sleep 5
