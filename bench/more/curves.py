"""Measures latency and bandwidth over all sizes, finds cliffs, and draws the curves as SVG."""

from __future__ import annotations

import math
from pathlib import Path

from .sides import Side, figure, print_table, ratio, take_turns

THRESHOLDS = [8 << 10, 12 << 10, 64 << 10, 128 << 10, 1 << 20]
SIZES = sorted(
    {0, 8, 64, *(4**power for power in range(4, 15))}
    | {size + step for size in THRESHOLDS for step in (-1, 0, 1)}
)
CLIFF = 1.2
TRANSPORTS = {"shared memory": ("", ["shared", "attach"]), "TCP": ("/tcp", ["tcp"])}
STROKES = {
    "Skiff": 'stroke="#0b62c4" stroke-width="3"',
    "UCX": 'stroke="#d95f02" stroke-width="2"',
    "UCX tuned": 'stroke="#d95f02" stroke-width="2" stroke-dasharray="7 4"',
    "Floor": 'stroke="#666" stroke-width="2" stroke-dasharray="2 4"',
}
LEFT, RIGHT, TOP, BOTTOM = 70, 690, 70, 370

Curves = dict[str, dict[int, float]]


def spell(size: int) -> str:
    """A size as the rows' names have it."""
    shift = next(shift for shift in (20, 10, 0) if not shift or (size and size % (1 << shift) == 0))
    return f"{size >> shift}{['', 'K', 'M'][shift // 10]}"


def row_of(pattern: str, size: int, variant: str) -> str:
    """A stream keeps at most 128 MiB in flight, as in floor.c."""
    window = max(1, (128 << 20) // (size or 1))
    narrowed = f"/window={window}" if pattern == "stream" and window < 64 else ""
    return f"host/{pattern}/{spell(size)}{variant}{narrowed}"


def text(x: float, y: float, words: str, anchor: str = "middle", extra: str = "") -> str:
    """An SVG label."""
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {extra}>{words}</text>'


def draw(title: str, curves: Curves, logarithmic: bool, cliffs: list[int]) -> str:
    """One chart. Sizes are on a logarithmic axis, with 0 at the place of 1."""
    scale = math.log10 if logarithmic else float
    values = [value for curve in curves.values() for value in curve.values()]
    widest = math.log2(max(2, *(size for curve in curves.values() for size in curve)))
    if logarithmic:
        powers = range(math.floor(scale(min(values))), math.floor(scale(max(values))) + 2)
        ticks = [10.0**power for power in powers]
    else:
        unit = 10.0 ** math.floor(math.log10(max(values) / 8))
        step = next(unit * n for n in (1, 2, 5, 10) if unit * n * 8 >= max(values))
        ticks = [step * n for n in range(math.floor(max(values) / step) + 2)]

    def x_of(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log2(size or 1) / widest

    def y_of(value: float) -> float:
        low, high = scale(ticks[0]), scale(ticks[-1])
        return BOTTOM - (BOTTOM - TOP) * (scale(value) - low) / (high - low)

    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="420" viewBox="0 0 720 420"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="720" height="420" fill="white"/>',
        text(LEFT, 26, title, "start", 'font-size="16" font-weight="bold"'),
        text((LEFT + RIGHT) / 2, BOTTOM + 40, "Message size, bytes"),
    ]
    for tick in ticks:
        parts.append(f'<path d="M{LEFT} {y_of(tick):.1f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, y_of(tick) + 4, f"{tick:,.10g}", "end"))
    for size in (0, *(4**power for power in range(1, int(widest) // 2 + 1))):
        parts.append(f'<path d="M{x_of(size):.1f} {TOP}V{BOTTOM}" stroke="#eee"/>')
        parts.append(text(x_of(size), BOTTOM + 18, spell(size)))
    for place, (name, curve) in enumerate(curves.items()):
        points = " ".join(f"{x_of(size):.1f},{y_of(value):.1f}" for size, value in curve.items())
        parts.append(f'<polyline points="{points}" fill="none" {STROKES[name]}/>')
        parts.append(f'<path d="M{LEFT + 130 * place} 48h30" {STROKES[name]}/>')
        parts.append(text(LEFT + 130 * place + 36, 52, name, "start"))
    for size in cliffs:
        centre = f'cx="{x_of(size):.1f}" cy="{y_of(curves["Skiff"][size]):.1f}"'
        parts.append(f'<circle {centre} r="7" fill="none" stroke="#c00" stroke-width="2"/>')
    if cliffs:
        parts.append(text(RIGHT, 52, "○ cliff", "end", 'fill="#c00"'))
    return "\n".join([*parts, "</svg>\n"])


def chart(pattern: str, transport: str, sides: list[Side], sizes: list[int], folder: Path) -> None:
    """Prints one table and writes its chart. The last side is the floor."""
    variant, methods = TRANSPORTS[transport]
    *libraries, floor = sides
    rows = {size: row_of(pattern, size, variant) for size in sizes}
    for size, row in rows.items():
        limits = (floor.median(f"{method}/{pattern}/{spell(size)}") for method in methods)
        floor.times[row] = [min(filter(None, limits), default=0)]
    times = {
        side.name: {size: time for size, row in rows.items() if (time := side.median(row))}
        for side in sides
    }
    own = times["Skiff"]
    steps = {size: own[size] / own[size - 1] for size in own if size - 1 in own}
    cliffs = {size: f"CLIFF: {step - 1:+.0%}" for size, step in steps.items() if step > CLIFF}
    times = {name: curve for name, curve in times.items() if curve}
    lines = [
        [row, *(figure(curve.get(size)) for curve in times.values())]
        + [figure(ratio(libraries, row)), cliffs.get(size, "")]
        for size, row in rows.items()
    ]
    if pattern == "stream":
        measure, title = "bandwidth", f"Stream bandwidth over {transport}, GB/s"
        curves = {n: {s: s / t / 1000 for s, t in curve.items()} for n, curve in times.items()}
    else:
        measure, title, curves = "latency", f"One-way latency over {transport}, µs", times
    path = folder / f"{measure}-{transport.lower().replace(' ', '-')}.svg"
    print(f"\n{path}, in microseconds per message\n")
    print_table(["Row", *times, "To best", "One byte more"], lines)
    if any(value for curve in curves.values() for value in curve.values()):
        path.write_text(draw(title, curves, pattern != "stream", list(cliffs)), encoding="utf-8")


def compare_curves(
    sides: list[Side], bench: list[str], sizes: list[int], repeat: int, folder: Path
) -> bool:
    """Runs `bench` on Skiff, UCX and, if given, tuned UCX. Returns whether Skiff succeeded."""
    patterns = ("pingpong", "stream")
    shared, tcp = (
        [row_of(pattern, size, variant) for pattern in patterns for size in sizes]
        for variant, _ in TRANSPORTS.values()
    )
    sides = [Side(side.name, [bench + shared + tcp], side.libdirs) for side in sides]
    for tuned in sides[2:]:
        # A row that is spelled out has no tuning of its own, so a standard one lends it.
        words = tuned.run([bench[0], "--list", "host/stream/1M/tcp"]).stdout.split()[2:]
        tuned.settings = dict(word.split("=") for word in words)
        tuned.commands = [bench + tcp]
    floor = [str(Path(bench[0]).parent / "more/skiff_floor"), *bench[1:]]
    sides.append(Side("Floor", [[*floor, f"--size={','.join(map(spell, sizes))}"]]))
    folder.mkdir(parents=True, exist_ok=True)
    take_turns(sides, repeat)
    for transport in TRANSPORTS:
        for pattern in patterns:
            chart(pattern, transport, sides, sizes, folder)
    return not sides[0].failed
