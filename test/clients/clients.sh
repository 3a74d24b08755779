# Finds MPI installations, builds the client programs and runs them on the library under test.
# shellcheck shell=sh
#
#   SKIFF_TEST_MPI_PREFIXES   more installations than the system's, separated by colons
#   SKIFF_TEST_LONG           if not empty, repeats each scenario and runs more combinations
set -u

failures=0
required_output=
single_threaded_parts='point-to-point datatypes collectives one-sided any-source'

skip() {
    echo "SKIP: $*"
    exit 77
}

fail() {
    echo "FAIL: $*"
    failures=$((failures + 1))
}

# Packaged MPIs carry run paths that beat LD_LIBRARY_PATH, so the libraries are preloaded.
find_libraries() {
    for name in ucp uct ucs ucm; do
        for folder in $(echo "${SKIFF_TEST_LIBDIRS:?}" | tr : ' '); do
            if [ -e "$folder/lib$name.so.0" ]; then
                echo "$folder/lib$name.so.0"
                continue 2
            fi
        done
        echo "FAIL: no lib$name.so.0 in $SKIFF_TEST_LIBDIRS" >&2
        return 1
    done
}

libraries=$(find_libraries) || exit 1
# shellcheck disable=SC2086 # One word per library.
if nm -D $libraries | grep -q ' __[amt]san_init'; then
    skip "a library built with a sanitizer cannot be preloaded into an MPI"
fi
preload=$(echo "$libraries" | paste -s -d :)

export OMPI_CC="${CC:-cc}" MPICH_CC="${CC:-cc}"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Open MPI must use the library or fail. Only shared windows may go elsewhere: 4.1 refuses them.
export OMPI_MCA_pml=ucx OMPI_MCA_spml=ucx OMPI_MCA_btl=self OMPI_MCA_coll=^sm,han
export OMPI_MCA_osc=ucx,sm OMPI_MCA_osc_ucx_priority=200
export OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any
# Otherwise MPICH 5 keeps messages within a host to itself.
export MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ucx

# Prints the compiler wrappers of a family, openmpi or mpich, whose MPI was built with UCX.
find_wrappers() {
    for wrapper in "$(command -v "mpicc.$1")" \
        $(echo "${SKIFF_TEST_MPI_PREFIXES:-}" | tr : '\n' | sed '/./s|$|/bin/mpicc|'); do
        [ -x "$wrapper" ] || continue
        case $1 in
        openmpi) "${wrapper%/*}/ompi_info" 2>/dev/null | grep -q 'pml: ucx' ;;
        mpich) "${wrapper%/*}/mpichversion" 2>/dev/null | grep -q 'Device:.*ucx' ;;
        esac && echo "$wrapper"
    done
}

# Usage: for_each_mpi FUNCTION WHAT FAMILY... Calls FUNCTION with family, bin and mpicc set, and
# gives the verdict. FUNCTION returns 77 for an installation that lacks what it needs.
for_each_mpi() {
    action=$1 what=$2 tested=0
    shift 2
    for prefix in $(echo "${SKIFF_TEST_MPI_PREFIXES:-}" | tr : ' '); do
        [ -x "$prefix/bin/mpicc" ] || fail "SKIFF_TEST_MPI_PREFIXES: no $prefix/bin/mpicc"
    done
    for family in "$@"; do
        for mpicc in $(find_wrappers "$family"); do
            bin=${mpicc%/*}
            echo "=== $mpicc"
            "$action"
            [ $? = 77 ] || tested=1
        done
    done
    [ "$failures" = 0 ] || exit 1
    [ "$tested" = 1 ] || skip "found no $what built with UCX (see SKIFF_TEST_MPI_PREFIXES)"
}

# Usage: build WRAPPER SOURCE... Leaves ./client.
build() {
    "$@" "${srcdir:?}/client.c" -o client -std=gnu11 -D_GNU_SOURCE -O1 -g -Wall -Wextra -pthread \
        -rdynamic -ldl -Wl,-rpath,"$bin/../lib" -Wl,--allow-shlib-undefined || exit 1
}

build_mpi_program() {
    build "$mpicc" "$srcdir"/mpi_*.c
}

# Usage: launch 'LAUNCHER OPTIONS' 'VARIABLE=VALUE...' PART...
launch() {
    options=$1 settings=$2
    shift 2
    echo "--- $options $settings $*"
    [ "$family" = mpich ] || options="--oversubscribe --bind-to none $options"
    limit=60
    [ -z "${SKIFF_TEST_LONG:-}" ] || limit=250
    {
        # shellcheck disable=SC2086 # Lists of words.
        timeout --foreground --kill-after=5 "$limit" "$bin/mpiexec${mpicc##*/mpicc}" $options \
            env LD_PRELOAD="$preload" SKIFF_TEST_LIBDIRS="$SKIFF_TEST_LIBDIRS" \
            SKIFF_TEST_LONG="${SKIFF_TEST_LONG:-}" $settings "$PWD/client" "$@" </dev/null 2>&1
        echo $? >job.status
    } | tee job.log
    status=$(cat job.status)
    if [ "$status" != 0 ] || ! grep -q '^finished' job.log; then
        fail "$mpicc, $options $settings $*: status $status (124 is a hang)"
    elif ! grep -q "$required_output" job.log; then
        fail "$mpicc, $options $settings $*: no '$required_output' in the output"
    fi
}

# Usage: launch_on_this_host 'VARIABLE=VALUE...' PART... Covers each size and each transport, and
# in the long form each pair of them.
launch_on_this_host() {
    extra=$1
    shift
    for job in ${jobs:-2:sm 4:tcp ${SKIFF_TEST_LONG:+2:tcp 4:sm}}; do
        launch "-n ${job%:*}" "UCX_TLS=${job#*:},self $extra" "$@"
    done
}

run_mpi_program() {
    build_mpi_program
    # shellcheck disable=SC2086 # One word per part.
    jobs='2:sm 2:tcp 4:sm 4:tcp' launch_on_this_host '' $single_threaded_parts
    jobs='' launch_on_this_host '' threads
}
