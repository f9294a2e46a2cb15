"""Pieces of PromQL, narrowed by the dashboards' variables."""

TOPIC = 'topic="$topic"'
PARTITION = f'{TOPIC}, partition=~"$partition"'
MODEL = f'{PARTITION}, model=~"$model"'
WHICH = "{{model}}/{{partition}}"  # a legend


def of(name: str, where: str = MODEL, also: str = "") -> str:
    return f"idestream_{name}{{{where}{also and ', '}{also}}}"


def rate(name: str, where: str = MODEL) -> str:
    return f"rate({of(name, where)}[$__rate_interval])"
