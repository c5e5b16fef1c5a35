"""The objects of one resource, with named indexers."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Generic

import structlog

from scheduler.model.resource import Resource, T

_log = structlog.get_logger()


class IndexerConflict(ValueError):
    """Two owners asked for one indexer name on one store."""


class Postponed(Exception):
    """Users' code was not called, because it has had its share of time for now."""


class Index(Generic[T]):
    """A store's objects, grouped by the keys that an indexer gives each: `index[key]`."""

    def __init__(self, name: str, owner: str, indexer: Callable[[T], Iterable[Hashable]]) -> None:
        self._name = name
        self._owner = owner
        self._indexer = indexer
        self._groups: dict[Hashable, dict[str, T]] = {}
        # Remembered, not recomputed, so that removal is right even if the indexer is not pure.
        self._keys: dict[str, tuple[Hashable, ...]] = {}
        self._postponed: dict[str, T] = {}
        self._has_failed = False

    def __getitem__(self, key: Hashable) -> Collection[T]:
        if self._postponed:
            self._catch_up()
        group = self._groups.get(key)
        return group.values() if group else ()

    def __iter__(self) -> Iterator[Hashable]:
        self._catch_up()
        return iter(self._groups)

    def __contains__(self, key: Hashable) -> bool:
        self._catch_up()
        return key in self._groups

    def _catch_up(self) -> None:
        """An incomplete index gives no answer, since a filter would take it for the whole truth."""
        while self._postponed:
            object_key, obj = self._postponed.popitem()
            self._add(object_key, obj)
            if object_key in self._postponed:
                raise RuntimeError(f"the indexer {self._name!r} is too slow, and its index is behind")

    def _add(self, object_key: str, obj: T) -> None:
        try:
            found = self._indexer(obj)
            keys = (found,) if isinstance(found, str) else tuple(dict.fromkeys(found))
        except Postponed:
            self._postponed[object_key] = obj
            return
        except Exception:
            if not self._has_failed:
                _log.exception("indexer failed", plugin=self._owner, indexer=self._name, object=object_key)
            self._has_failed = True
            return
        if keys:
            self._keys[object_key] = keys
            for key in keys:
                self._groups.setdefault(key, {})[object_key] = obj

    def _remove(self, object_key: str) -> None:
        if self._postponed:
            self._postponed.pop(object_key, None)
        for key in self._keys.pop(object_key, ()):
            group = self._groups[key]
            del group[object_key]
            if not group:
                del self._groups[key]


class Store(Generic[T]):
    """The objects of one resource. Plugins read it; only the cache writes."""

    def __init__(self, resource: Resource[T]) -> None:
        self._resource = resource
        self._objects: dict[str, T] = {}
        self._indexes: dict[str, Index[T]] = {}
        self._version = 0

    def get(self, name: str, namespace: str = "") -> T | None:
        return self._objects.get(f"{namespace}/{name}" if namespace else name)

    def index(self, name: str) -> Index[T]:
        try:
            return self._indexes[name]
        except KeyError:
            raise KeyError(f"the {self._resource} store has no indexer {name!r}") from None

    def __iter__(self) -> Iterator[T]:
        return iter(self._objects.values())

    def __len__(self) -> int:
        return len(self._objects)

    @property
    def version(self) -> int:
        """Rises with every change, so that what is computed from the store can be kept until then."""
        return self._version


class WritableStore(Store[T]):
    def add_indexer(self, name: str, indexer: Callable[[T], Iterable[Hashable]], owner: str) -> Index[T]:
        if taken := self._indexes.get(name):
            raise IndexerConflict(
                f"{owner} cannot add the indexer {name!r} to the {self._resource} store: "
                f"{taken._owner} has added one under that name"
            )
        index = self._indexes[name] = Index(name, owner, indexer)
        for key, obj in self._objects.items():
            index._add(key, obj)
        return index

    def keys(self) -> Collection[str]:
        return self._objects.keys()

    def put(self, obj: T) -> None:
        key = obj.key
        self._objects[key] = obj
        self._version += 1
        for index in self._indexes.values():
            index._remove(key)
            index._add(key, obj)

    def pop(self, key: str) -> T | None:
        self._version += 1
        for index in self._indexes.values():
            index._remove(key)
        return self._objects.pop(key, None)
