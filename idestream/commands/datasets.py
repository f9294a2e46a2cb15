"""`idestream datasets`."""

import click


@click.command()
def datasets() -> None:
    """List the public data sets that can be named as a source.

    Each is looked for in the folder IDESTREAM_DATA, and otherwise downloaded on first use.

    \b
    Example:
      IDESTREAM_DATA=~/data idestream datasets
    """
    from idestream_producers.datasets.catalogue import DATA_SETS

    for entry in DATA_SETS.values():
        click.echo(f"{entry.name:<20}{entry.records:,} records of {entry.features} features: {entry.about}")
        click.echo(f"{'':<20}{entry.credit} ({entry.licence})")
        click.echo(f"{'':<20}{entry.find() or 'not here yet; downloaded on first use'}")
