"""The nodes that a flag names."""

import re

from scheduler.config.errors import nearest, show
from scheduler.framework import NODES
from scheduler.model.selectors import Requirement, Selector
from scheduler.simulation.objects import Entry, InputError, Objects, dig

_REQUIREMENT = re.compile(
    r"""\s* (?: ! \s* (?P<absent>[\w./-]+)
              | (?P<key>[\w./-]+)
                (?: \s* (?P<sign>==?|!=) \s* (?P<value>[\w.-]*)
                  | \s+ (?P<word>in|notin) \s* \( (?P<values>[\w.,\s-]*) \) )? )
        \s* (?:,|$)""",
    re.VERBOSE,
)


def named_node(objects: Objects, name: str, flag: str) -> Entry:
    """Raises `InputError`."""
    if node := objects.get(NODES, name):
        return node
    raise InputError(f"{flag}: the input has no node {show(name)}{_hint(objects, name)}")


def chosen_nodes(objects: Objects, text: str, flag: str) -> list[Entry]:
    """By name or, failing that, by a label selector as kubectl takes it. Raises `InputError` for none."""
    if node := objects.get(NODES, text):
        return [node]
    if (selector := _parse(text)) is None:
        raise InputError(f"{flag}: {show(text)} is neither a node's name nor a label selector")
    if nodes := [node for node in objects.of(NODES) if selector.matches(dig(node.metadata, "labels"))]:
        return nodes
    raise InputError(f"{flag}: no node has the name or the labels {show(text)}{_hint(objects, text)}")


def _parse(text: str) -> Selector | None:
    requirements, position = [], 0
    while match := _REQUIREMENT.match(text, position):
        if match["sign"]:
            operator = "NotIn" if match["sign"] == "!=" else "In"
            requirements.append(Requirement(match["key"], operator, (match["value"],)))
        elif match["word"]:
            values = tuple(value.strip() for value in match["values"].split(","))
            requirements.append(Requirement(match["key"], "In" if match["word"] == "in" else "NotIn", values))
        else:
            requirements.append(
                Requirement(match["key"] or match["absent"], "Exists" if match["key"] else "DoesNotExist")
            )
        position = match.end()
    return Selector(tuple(requirements)) if requirements and position == len(text) else None


def _hint(objects: Objects, text: str) -> str:
    nodes = objects.of(NODES)
    if "," in text and all(objects.get(NODES, name) for name in text.split(",")):
        return "; give the flag once for each node"
    labels = {f"{key}={value}" for node in nodes for key, value in dig(node.metadata, "labels").items()}
    meant = nearest(text, sorted(labels) if "=" in text else [node.name for node in nodes])
    return f"; did you mean {meant}?" if meant else ""
