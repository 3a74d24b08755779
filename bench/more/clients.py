"""Runs mpi.c and mpi_rows.py through each MPI: on Skiff, on UCX, and on its own shared memory."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .sides import Side, figure, print_mean, print_table, ratio, take_turns

HERE = Path(__file__).resolve().parent
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-pthread"]
JOB_SECONDS = "180"
TIE = 0.03

# For each family: what sends every message through libucp, and what sends none.
PATHS = {
    "openmpi": (
        "OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_btl=self"
        " OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any",
        "OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx OMPI_MCA_btl=self,vader",
    ),
    "mpich": ("MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ucx", "MPIR_CVAR_NOLOCAL=0"),
}
VENDOR = (
    "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor())"
)


def installed_wrappers() -> list[str]:
    """The system's compiler wrappers, or else the one on the path."""
    found = list(filter(None, (shutil.which(f"mpicc.{family}") for family in PATHS)))
    return found or list(filter(None, [shutil.which("mpicc")]))


def output_of(command: list[str]) -> str:
    """What a command prints, whether or not it succeeds."""
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def libraries_of(bench: Path, libdirs: str) -> list[str]:
    """The libraries that a program on the public API loads from these folders."""
    loaded = Side("", [], libdirs).run(["ldd", str(bench)]).stdout
    return [os.path.realpath(path) for path in re.findall(r"libuc[ptsm]\.so\S* => (/\S+)", loaded)]


def build(mpicc: str, family: str, folder: str, ranks: int) -> list[tuple[int, list[str]]]:
    """Returns the jobs: how many ranks run which command."""
    program, sampler = f"{folder}/mpi", f"{folder}/sampler.so"
    compiler = [mpicc, *FLAGS, f"{HERE}/sampler.c", f"-Wl,-rpath,{Path(mpicc).parent}/../lib"]
    builds = [[*compiler, f"{HERE}/mpi.c", "-Wl,--allow-shlib-undefined", "-o", program]]
    jobs = [(ranks, [program, "single"]), (2, [program, "multiple"])]
    python = ["env", f"MPI4PY_MPIABI={family}", sys.executable]
    if family in output_of([*python, "-c", VENDOR]).lower().replace(" ", ""):
        builds.append([*compiler, "-shared", "-fPIC", "-o", sampler])
        jobs.append((2, [*python, f"{HERE}/mpi_rows.py", sampler]))
    else:
        print(f"{sys.executable} has no mpi4py for {family}, so its rows are left out.")
    if any(subprocess.run(command, check=False).returncode for command in builds):
        sys.exit(f"compare: {mpicc} cannot build the MPI benchmark")
    return jobs


def compare_mpi(
    mpicc: str, preloads: list[list[str]], options: list[str], ranks: int, repeat: int
) -> bool:
    """Prints one MPI's table. `preloads` has Skiff's libraries and UCX's. Returns success."""
    mpiexec = "mpiexec".join(mpicc.rsplit("mpicc", 1))
    family = "mpich" if "HYDRA" in output_of([mpiexec, "--version"]) else "openmpi"
    launcher = ["timeout", "--foreground", "--kill-after=5", JOB_SECONDS, mpiexec]
    if family == "openmpi":
        launcher += ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    through, around = PATHS[family]
    ways = [("Skiff", preloads[0], through), ("UCX", preloads[1], through)]
    sides = []
    with tempfile.TemporaryDirectory() as folder:
        jobs = build(mpicc, family, folder, ranks)
        for name, preload, settings in [*ways, ("Own path", preloads[1], around)]:
            # An MPI's run path may name its own UCX, which only preloading overrides.
            start = ["env", f"LD_PRELOAD={':'.join(preload)}", *settings.split()]
            commands = [[*launcher, "-n", str(n), *start, *job, *options] for n, job in jobs]
            sides.append(Side(name, commands))
        take_turns(sides, repeat)

    print(f"\n{mpicc}, with {ranks} ranks in collectives; microseconds")
    for side, (_, preload, _) in zip(sides, ways):
        print(f"{side.name}: {side.library}")
        if not side.libraries <= set(preload):
            sys.exit(f"compare: {mpicc} did not run on the libucp of {side.name}")
    rows = list({row: None for side in reversed(sides) for row in side.times})
    lines = []
    for row in rows:
        to_best = ratio(sides, row)
        verdict = "no result" if not to_best else "BEHIND" if to_best < 1 else "ahead"
        verdict = "tie" if to_best and abs(to_best - 1) < TIE else verdict
        figures = [*(side.median(row) for side in sides), ratio(sides[:2], row), to_best]
        lines.append([row, *map(figure, figures), verdict])
    print()
    print_table(["Row", *(side.name for side in sides), "To UCX", "To best", "Verdict"], lines)
    print_mean("rows", sides, rows)
    return bool(rows) and not sides[0].failed
