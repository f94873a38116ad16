"""The table of what repairs won back."""

from scripts.tables.stored import RESULTS, Table, read


def repairs() -> Table:
    """Return each cued class's AP50 before and after its repair, and what `compare` said."""
    header = (
        "Cue",
        "Before: plain / reversed",
        "After: plain / reversed",
        "Won back",
        "Worst change of another class",
        "`compare`",
        "With itself",
    )
    lines = []
    for row in read(RESULTS / "repair.csv"):
        plain, moved, after = (
            float(row[k]) for k in ("plain_before", "moved_before", "moved_after")
        )
        lines.append(
            (
                f"`{row['cue']}`",
                f"{plain} / {moved}",
                f"{row['plain_after']} / {after}",
                f"{(after - moved) / (plain - moved):.0%}",
                f"{float(row['worst_other']):+.1f}",
                row["compare"],
                row["with_itself"],
            )
        )
    return [header, *lines]
