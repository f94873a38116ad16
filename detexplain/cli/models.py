"""The `detexplain models` command, which lists the built-in models."""

from detexplain.cli.output import show, show_table


def models() -> None:
    """List the models that can be loaded by name, and whether each is downloaded."""
    from detexplain.adapters.cards import known_cards, read_card
    from detexplain.adapters.download import cache_folder

    rows = []
    for name, path in known_cards().items():
        card = read_card(path)
        cached = all((cache_folder() / name / f.file).exists() for f in card.downloads)
        download = f"{sum(f.bytes for f in card.downloads) / 1e6:.0f} MB"
        rows.append((name, str(card.size), download, "yes" if cached else "no", card.description))
    show_table(("name", "size", "download", "cached", "model"), rows)
    show(f"\nThe cache is {cache_folder()}. Set DETEXPLAIN_HOME to move it.")
