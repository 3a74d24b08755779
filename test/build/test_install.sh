#!/bin/sh
# An installed Skiff serves pkg-config and CMake projects after a move, and uninstalls cleanly.
# shellcheck source=test/build/common.sh
. "${abs_srcdir:?}/common.sh"
: "${prefix:?}" "${libdir:?}"

[ -n "$PKG_CONFIG" ] || skip "pkg-config is not installed"
command -v cmake >/dev/null || skip "cmake is not installed"

stage=$PWD/stage
"$MAKE" -s -C "$abs_top_builddir" install DESTDIR="$stage"
cp -R "$abs_top_srcdir/examples/consumer" .
chmod -R u+w consumer

# Only Skiff has this header, so a system's UCX cannot stand in.
echo '#include <ucp/api/topics/context.h>' >>consumer/hello.c
cat >>consumer/CMakeLists.txt <<'END'
find_package(ucx 1.22.0 EXACT REQUIRED)
if(NOT EXISTS "${UCX_INCLUDE_DIRS}/ucp/api/topics")
    message(FATAL_ERROR "UCX_INCLUDE_DIRS is ${UCX_INCLUDE_DIRS}")
endif()
END

# runs PROGRAM COUNT: it loads so many of the staged libraries, and delivers its message.
runs() {
    export LD_LIBRARY_PATH="$stage$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    [ "$(ldd "$1" | grep -c "=> $stage$libdir/libuc")" = "$2" ] || fail "$1 loads: $(ldd "$1")"
    [ "$("$1")" = "Hello through UCP 1.22.0" ] || fail "$1 printed \"$("$1")\""
}

export PKG_CONFIG="$PKG_CONFIG --define-variable=prefix=$stage$prefix"
export PKG_CONFIG_PATH="$stage$libdir/pkgconfig"
flags=$($PKG_CONFIG --libs ucx)
case $flags in
*"-lucp -luct -lucs -lucm"*) ;;
*) fail "pkg-config gave $flags" ;;
esac
"$MAKE" -C consumer hello
runs consumer/hello 4
if [ -e "$stage$libdir/libucp.a" ]; then
    "$MAKE" -C consumer hello-static
    runs consumer/hello-static 0
fi

cmake -S consumer -B cmake -Ducx_DIR="$stage$libdir/cmake/ucx"
cmake --build cmake
runs cmake/hello 4

"$MAKE" -s -C "$abs_top_builddir" uninstall DESTDIR="$stage"
left=$(find "$stage" ! -type d)
[ -z "$left" ] || fail "uninstall left $left"
