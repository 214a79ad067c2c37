"""Turns measurements into tables of ratios to the fastest peer."""

import math
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from statistics import geometric_mean

from purrceptron_numba.kernels.limb_product import ROUGH_SIDE

RACES = ("training", "prediction", "interfaces")
PEERS_FROM = {"interfaces": "training"}


@dataclass(frozen=True)
class Comparison:
    ours: dict
    peer: dict

    @property
    def ratio(self):
        return self.peer["seconds"] / self.ours["seconds"]


def peers_of(results, ours):
    """The peers' results for the same work on the same device, fastest first. `mixed` races float32 too."""
    precisions = {ours.get("precision"), *(["float32"] if ours.get("precision") == "mixed" else [])}
    peers = [
        result
        for result in results
        if not result.get("ours")
        and result["table"] == PEERS_FROM.get(ours["table"], ours["table"])
        and result["row"] == ours.get("against", ours["row"])
        and result.get("device") == ours.get("device")
        and result.get("precision") in precisions
    ]
    return sorted(peers, key=itemgetter("seconds"))


def comparisons(results, table):
    """Pair each of our results with the fastest peer's. One that took turns with us counts by that time."""
    for ours in (result for result in results if result["table"] == table and result.get("ours")):
        peers = [
            peer | {"seconds": ours["rivals"].get(peer["test"], peer["seconds"])}
            for peer in peers_of(results, ours)
        ]
        if peers:
            yield Comparison(ours, min(peers, key=itemgetter("seconds")))


def summary(results):
    """Markdown: a table for each kind of work."""
    tables = dict.fromkeys(result["table"] for result in results)
    special = {
        "random shapes": _random_shapes,
        "kernels": _kernels,
        "ceiling": _ceilings,
        "more data": _more_data,
    }
    parts = [(table, special.get(table, _beside_peers)(results, table)) for table in tables]
    return "\n\n".join(f"### {table.capitalize()}\n\n{text}" for table, text in parts)


def _beside_peers(results, table):
    compared = {id(each.ours): each for each in comparisons(results, table)}
    rows = []
    for ours in (result for result in results if result["table"] == table and result.get("ours")):
        each = compared.get(id(ours))
        rows.append({
            "Work": ours["row"] + (", Gram form" if ours.get("form") == "auto" else ""),
            "Precision": ours.get("precision"),
            "Backend": ours["name"].removeprefix("purrceptron").strip(),
            "Time": _time(ours["seconds"]),
            "Accuracy": f"{ours['accuracy']:.1%}" if "accuracy" in ours else None,
            "Of the ceiling": _share_of_ceiling(results, ours),
            "Fastest peer" if table in RACES else "Against": each and _describe(each.peer),
            "Ratio": each and f"{each.ratio:.2f}×",
        })  # fmt: skip
    return "\n\n".join(filter(None, [_markdown(rows), _images_a_second(results, table)]))


def _images_a_second(results, table):
    """Every contestant's rate, where there are several peers."""
    timed = [result for result in results if result["table"] == table and "images" in result]
    if len({result["name"] for result in timed if not result.get("ours")}) < 2:
        return None
    rows = {}
    for result in timed:
        work = f"{result['row']}, {result['precision']}"
        rows.setdefault(work, {"Images a second, peers alone": work})[result["name"]] = (
            f"{result['images'] / result['seconds']:,.0f}"
        )
    return _markdown(list(rows.values()))


def _random_shapes(results, table):
    groups = {}
    for each in comparisons(results, table):
        groups.setdefault((each.ours["name"], each.ours["kind"]), []).append(each)
    rows = []
    for (name, kind), group in groups.items():
        worst = min(group, key=lambda each: each.ratio)
        rows.append({
            "Backend": name.removeprefix("purrceptron "),
            "Inputs": kind,
            "Shapes": len(group),
            "Geometric mean": f"{geometric_mean(each.ratio for each in group):.2f}×",
            "Worst": f"{worst.ratio:.2f}× ({worst.ours['row']})",
        })  # fmt: skip
    return _markdown(rows)


def _kernels(results, table):
    rows = {}
    for result in (result for result in results if result["table"] == table):
        rows.setdefault(result["row"], {"Case": result["row"]})[result["name"]] = _time(result["seconds"])
    return _markdown(list(rows.values()))


def _more_data(results, table):
    (result,) = (result for result in results if result["table"] == table)
    once = result["rivals"]["once"]
    rows = [
        {
            "Prepared images": f"{copies * result['row']:,}",
            "An epoch": _time(seconds),
            "Ratio": f"{seconds / once:.1f}×",
            "Memory beyond the pixels": f"{megabytes:.0f} MB",
        }
        for copies, seconds, megabytes in zip(
            (1, 10), (once, result["seconds"]), result["megabytes"], strict=True
        )
    ]
    return _markdown(rows)


def _ceilings(results, table):
    rates = _rates(results)
    return _markdown(
        [
            {"Multiply": kind, "Operations a second": f"{2 * rate / 1e9:,.0f} G"}
            for kind, rate in rates.items()
        ]
    )


def _rates(results):
    """Multiply-adds a second, by instruction."""
    return {each["row"]: each["products"] / each["seconds"] for each in results if each["table"] == "ceiling"}


def _share_of_ceiling(results, ours):
    """How much of a step's time its products would take at the register tiles' best rate."""
    rates, widths = _rates(results), ours.get("widths")
    if not (rates and widths and ours["name"] == "purrceptron numba") or "form" in ours:
        return None
    mixed = ours["precision"] == "mixed"
    floats = rates.get("BFLOAT16" if mixed else "FLOAT32", rates["FLOAT32"])
    forward, gradient = (1 if widths[1] >= ROUGH_SIDE else 2, 2) if mixed else (3, 3)  # limbs
    pixels = (forward + gradient) / rates["PIXELS_BY_LIMBS"] if "PIXELS_BY_LIMBS" in rates else 2 / floats
    later = sum(map(math.prod, pairwise(widths[1:])))
    return f"{ours['images'] * (widths[0] * widths[1] * pixels + 3 * later / floats) / ours['seconds']:.0%}"


def _describe(peer):
    accuracy = f", {peer['accuracy']:.1%}" if "accuracy" in peer else ""
    return f"{peer['name']}, {_time(peer['seconds'])}{accuracy}"


def _time(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def _markdown(rows):
    columns = [
        name
        for name in dict.fromkeys(key for row in rows for key in row)
        if any(row.get(name) for row in rows)
    ]
    if not columns:
        return ""
    lines = [
        columns,
        ["---"] * len(columns),
        *([str(row.get(name) or "") for name in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
