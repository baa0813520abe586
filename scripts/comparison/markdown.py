"""Turns results into tables."""

from dataclasses import replace

from comparison.results import KEEL, Rate, Result, Results
from comparison.rows import Line, Table

NOTABLE_SPREAD = 0.05


def show_rate(rate: Rate) -> str:
    digits = 1 if rate.mean < 100 else 0
    is_noisy = rate.deviation > NOTABLE_SPREAD * rate.mean
    return f"{rate.mean:.{digits}f}" + (f" ± {rate.deviation:.{digits}f}" if is_noisy else "")


def show_target(line: Line) -> str:
    text = f"{line.target:g}" if line.target else ""
    text += f", and {line.own_target:g} of f16" if line.own_target else ""
    return text + (f", or {line.share_target:.0%}" if line.share_target else "")


def verdict(line: Line, ratio: float | None, own_ratio: float | None, share: float) -> str:
    """Empty unless all that decides it was measured."""
    if line.share_target and share >= line.share_target:
        return "yes"
    pairs = [(ratio, line.target), (own_ratio, line.own_target)]
    checks = [None if got is None else got >= wanted for got, wanted in pairs if wanted]
    if False in checks:
        return "no"
    return "yes" if checks and None not in checks else ""


def cells_of(table: Table, line: Line, device: str, results: Results) -> dict[str, str]:
    test, figure = line.test, table.figure
    ours = results.find(KEEL, device, test)
    cells = {"Shape": f"`{test.shape_name()}`"}
    if any(other.test.cache != "f16" for other in table.lines):
        cells["Cache"] = test.cache
    if not ours:
        return cells | {"keel": "not measured"}

    def ratio_to(other: Result | None) -> float | None:
        return ours.rates[figure].mean / other.rates[figure].mean if other else None

    if test.http:
        rival = results.find(KEEL, device, test.plain())
    else:
        rival = results.best_rival(test, figure, table.place, device)
    f16 = results.find(KEEL, device, replace(test, cache="f16")) if line.own_target else None
    ratio, own_ratio = ratio_to(rival), ratio_to(f16)
    share = ours.share if figure == "generation" else 0
    rival_rate = show_rate(rival.rates[figure]) if rival else ""
    return cells | {
        "keel": show_rate(ours.rates[figure]),
        "Of bandwidth": f"{share:.0%}" if share else "",
        "`keel bench`" if test.http else "llama.cpp": rival_rate,
        "On": rival.device if rival and rival.device != device else "",
        "Ratio": f"{ratio:.2f}" if ratio else "",
        "To own f16": f"{own_ratio:.2f}" if own_ratio else "",
        "Target": show_target(line),
        "Met": verdict(line, ratio, own_ratio, share),
    }


def format_table(table: Table, device: str, results: Results) -> str:
    rows = [cells_of(table, line, device, results) for line in table.lines]
    columns = [name for name in max(rows, key=len) if any(row.get(name) for row in rows)]
    ours = [results.find(KEEL, device, line.test.plain()) for line in table.lines]
    hardware = sorted({result.hardware for result in ours if result})
    text = [f"### {table.title}", "", ", ".join([*hardware, f"keel on `{device}`, tokens/s."]), ""]
    text += ["| " + " | ".join(columns) + " |", "|---" * len(columns) + "|"]
    text += ["| " + " | ".join(row.get(name, "") for name in columns) + " |" for row in rows]
    return "\n".join(text) + "\n"
