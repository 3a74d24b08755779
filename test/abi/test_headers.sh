#!/bin/sh
# Each installed header compiles alone, as C and as C++, without borrowing a system UCX's headers.
set -eu

compiles() {
    header=$1
    shift
    echo "#include <$header>" |
        "$@" -Wall -Wextra -Werror -I"$INSTALLED_HEADERS" -fsyntax-only -MD -MF used - || return 1
    ! tr ' ' '\n' <used | grep -E '/include/uc[mpst]/' | grep -vF "$INSTALLED_HEADERS/"
}

count=0 status=0
for header in $(cd "$INSTALLED_HEADERS" && find uc? -name '*.h'); do
    count=$((count + 1))
    # shellcheck disable=SC2086 # CC may carry flags
    compiles "$header" $CC -x c || { echo "FAIL: $header as C"; status=1; }
    if command -v c++ >/dev/null; then
        compiles "$header" c++ -x c++ || { echo "FAIL: $header as C++"; status=1; }
    fi
done
echo "$count headers"
[ "$count" -gt 0 ] && exit "$status"
