# Runs an MPI program through skiff run, with no setting that would choose UCX.
# shellcheck shell=sh
# shellcheck source=test/tools/tools.sh
. "${abs_top_srcdir:?}/test/tools/tools.sh"

export OMPI_CC="${CC:-cc}" MPICH_CC="${CC:-cc}"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# Usage: run_each_mpi 'OPTIONS FOR OPEN MPI' 'OPTIONS FOR MPICH'
run_each_mpi() {
    need_preloading
    tested=
    for mpicc in $(command -v mpicc.openmpi || true) $(command -v mpicc.mpich || true) \
        $(echo "${SKIFF_TEST_MPI_PREFIXES:-}" | tr : '\n' | sed '/./s|$|/bin/mpicc|'); do
        bin=${mpicc%/*}
        if [ "$mpicc" != "$bin/mpicc.mpich" ] && "$bin/ompi_info" 2>&1 | grep -q 'pml: ucx'; then
            options="--oversubscribe --bind-to none -x HOME $1"
        elif [ "$mpicc" != "$bin/mpicc.openmpi" ] && "$bin/mpichversion" 2>&1 | grep -q ':ucx'; then
            options=$2
        else
            continue
        fi
        "$mpicc" "${abs_srcdir:?}/early_sends.c" -o program -Wl,-rpath,"$bin/../lib" \
            -Wl,--allow-shlib-undefined
        # shellcheck disable=SC2086 # A list of words.
        exits 0 skiff run --report "$bin/mpiexec${mpicc##*/mpicc}" $options -n 2 ./program
        shows '^received 42'
        shows '^Skiff report: 2 processes'
        shows '  rank 0@.* -> rank 1@'
        shows '^ +7 +4900  up to 1K$'
        shows '^Unexpected-queue peak: [0-9]{4,} bytes, on rank 1@'
        tested=1
    done
    [ -n "$tested" ] || skip "found no MPI built with UCX (see SKIFF_TEST_MPI_PREFIXES)"
}
