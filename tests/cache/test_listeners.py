from scheduler.cache.listeners import Listeners
from scheduler.framework import NODES, PODS, Action, resource


def test_listeners_hear_of_their_kinds_in_order_even_if_they_subscribe_late():
    listeners, heard = Listeners(), []

    def subscribe(name, **terms):
        listeners.subscribe(lambda event: heard.append((name, event.resource.kind)), **terms)

    subscribe("all")
    subscribe("nodes", to=[NODES])
    listeners.emit(PODS, Action.ADD, None, None)
    subscribe("first", to=[NODES, PODS], first=True)
    listeners.emit(PODS, Action.ADD, None, None)
    listeners.emit(NODES, Action.ADD, None, None)
    assert heard == [
        ("all", "Pod"),
        ("first", "Pod"),
        ("all", "Pod"),
        ("first", "Node"),
        ("all", "Node"),
        ("nodes", "Node"),
    ]


def test_a_kind_of_the_same_name_in_another_group_is_not_heard():
    listeners, heard = Listeners(), []
    listeners.subscribe(heard.append, to=[NODES])
    listeners.emit(resource("example.com/v1", "Node", "nodes"), Action.ADD, None, None)
    assert heard == []
