#!/bin/sh
# The libraries have UCX's sonames and order, no symbol versions, and no link to CUDA.
set -eu

status=0
fail() {
    echo "FAIL: $library $1"
    status=1
}

# check LIBRARY [THE-LIBRARY-BELOW-IT]
check() {
    library=$1.so.0
    IFS=:
    for folder in $SKIFF_TEST_LIBDIRS; do
        [ ! -e "$folder/$library" ] || break
    done
    unset IFS
    LC_ALL=C readelf -dW "$folder/$library" >dynamic || { fail "cannot be read"; return; }
    cat dynamic

    grep -q "(SONAME).*\[$library\]" dynamic || fail "has another soname"
    grep -q "(FLAGS_1).*NODELETE" dynamic || fail "can be unloaded while its hooks are in place"
    ! grep -q "(VERDEF)" dynamic || fail "versions its symbols"
    ! grep -q "TEXTREL" dynamic || fail "has relocations in its code"
    ! grep -qE "\(NEEDED\).*\[lib(cuda|nv)" dynamic || fail "links to CUDA"
    ! grep -qE "PATH\).*/stubs" dynamic || fail "searches the folder of the CUDA driver's stub"
    ! LC_ALL=C readelf -lW "$folder/$library" | grep -q "GNU_STACK.*RWE" ||
        fail "needs an executable stack"
    # Programs look up a lower library's symbols through the handle of a higher one.
    [ $# = 1 ] || grep -q "(NEEDED).*\[$2.so.0\]" dynamic || fail "does not depend on $2"
}

check libucm
check libucs libucm
check libuct libucs
check libucp libuct
exit "$status"
