#!/bin/sh
# An installed Skiff serves pkg-config and CMake projects after a move, and uninstalls cleanly.
# shellcheck source=test/build/common.sh
. "${abs_srcdir:?}/common.sh"
: "${prefix:?}" "${libdir:?}"

[ -n "$PKG_CONFIG" ] || skip "pkg-config is not installed"
command -v cmake >/dev/null || skip "cmake is not installed"

stage=$PWD/stage
"$MAKE" -s -C "$abs_top_builddir" install DESTDIR="$stage"

cat >consumer.c <<'EOF'
#include <ucp/api/ucp.h>
/* Only Skiff has this header, so a system's UCX cannot stand in. */
#include <ucp/api/topics/context.h>
int main(void)
{
    printf("%s %s\n", ucp_get_version_string(), ucs_status_string(UCS_OK));
    return 0;
}
EOF
cat >CMakeLists.txt <<'EOF'
cmake_minimum_required(VERSION 3.13)
project(consumer C)
find_package(ucx 1.15 REQUIRED)
find_package(ucx 1.22.0 EXACT REQUIRED)
if(NOT EXISTS "${UCX_INCLUDE_DIRS}/ucp/api/topics")
    message(FATAL_ERROR "UCX_INCLUDE_DIRS is ${UCX_INCLUDE_DIRS}")
endif()
add_executable(consumer consumer.c)
target_link_libraries(consumer ucx::ucp)
EOF

runs() {
    export LD_LIBRARY_PATH="$stage$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    [ "$(ldd "$1" | grep -c "=> $stage$libdir/libuc")" = 4 ] || fail "$1 loads: $(ldd "$1")"
    [ "$("$1")" = "1.22.0 Success" ] || fail "$1 printed \"$("$1")\", not \"1.22.0 Success\""
}

flags=$(PKG_CONFIG_LIBDIR="$stage$libdir/pkgconfig" PKG_CONFIG_PATH='' \
    "$PKG_CONFIG" --define-variable=prefix="$stage$prefix" --cflags --libs ucx)
case $flags in
*"-lucp -luct -lucs -lucm"*) ;;
*) fail "pkg-config gave $flags" ;;
esac
# shellcheck disable=SC2086 # both are lists of words
$CC consumer.c $flags -o consumer
runs ./consumer

cmake -S . -B cmake -Ducx_DIR="$stage$libdir/cmake/ucx"
cmake --build cmake
runs cmake/consumer

"$MAKE" -s -C "$abs_top_builddir" uninstall DESTDIR="$stage"
left=$(find "$stage" ! -type d)
[ -z "$left" ] || fail "uninstall left $left"
