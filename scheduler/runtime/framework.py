"""One scheduler name's plugins, set up and in order. Every call into a plugin goes through here."""

import asyncio
import contextlib
import inspect
import traceback
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import structlog

from scheduler import config
from scheduler.cache.store import Postponed
from scheduler.framework import Code, GangKind, Handle, Hint, Plugin, Pod, Role, Status, Unstructured
from scheduler.framework.experimental import Bounded, Reads
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status import as_text
from scheduler.framework.status_error import StatusError
from scheduler.runtime import faults
from scheduler.runtime.aggregates import GuardedAggregate
from scheduler.runtime.awaiting import await_guarded, guard_child_tasks
from scheduler.runtime.guard import Guard
from scheduler.runtime.instances import ANY_CHANGE, gang_kinds_of, instantiate, roles_of
from scheduler.runtime.observer import Observer
from scheduler.runtime.registry import Registry, overrides
from scheduler.runtime.steps import Step, check_status, guarded, index_keys, step_for, truth

_ASYNC_POINTS = ("preBind", "bind", "postBind")
_JUDGING_POINTS = ("preFilter", "filter", "reserve")
# A user's plugin at one of these can change a pod's fate without being named in its refusal.
_UNNAMED_POINTS = ("preEnqueue", "postFilter")
_SLOW_LOG_SECONDS = 60.0
_TIMED_ATTEMPTS = 10  # Built-in plugins are timed in one attempt of this many, as upstream's are.


class SetupError(Exception):
    """A plugin could not be set up."""


class Framework:
    def __init__(
        self, spec: config.Profile, registry: Registry, shared: SharedState, observer: Observer
    ) -> None:
        self.name = spec.scheduler_name
        self.weights = spec.weights
        self.plugins: dict[str, Plugin] = {}
        self.hints: dict[str, Sequence[Hint]] = {}
        self.guards: dict[str, Guard] = {}
        """For each plugin that is not built in."""
        self.on_failure: Callable[[str, BaseException], None] = lambda message, error: None
        self.on_result: Callable[[Step, tuple[Any, ...], Any], None] | None = None
        """These two let `scheduler.testing` listen in."""
        self.evaluations: defaultdict[tuple[str, str], int] = defaultdict(int)
        """By plugin and extension point. Filter and Score count once for each node, as upstream's do."""
        self.shared = shared
        self._slow_logged_at: dict[tuple[str, str], float] = {}
        self._percentage = spec.percentage_of_nodes_to_score
        self.observer = observer
        self._log = structlog.get_logger(profile=self.name)
        self._logged: Bounded[object, bool] = Bounded(256)
        self._attempts = 0
        shared.enabled.update(
            (self.name, point, name) for point, names in spec.plugins.items() for name in names
        )
        for name in dict.fromkeys(name for names in spec.plugins.values() for name in names):
            self._set_up(name, registry[name], spec.args.get(name), built_in=name in registry.built_in)
        shared.unused = set(registry.added if shared.unused is None else shared.unused) - set(self.plugins)
        self.steps: dict[str, tuple[Step, ...]] = {
            point: tuple(
                step
                for name in names
                if (step := step_for(name, self.plugins[name], point, built_in=name in registry.built_in))
            )
            for point, names in spec.plugins.items()
        }
        self._node_filters = {
            step.plugin for step in self.steps["filter"] if step.built_in and step.reads is Reads.NODE
        }
        self.post_filter_hinters = frozenset(
            step.plugin for step in self.steps["postFilter"] if overrides(registry[step.plugin], "hints")
        )
        """PostFilter plugins reject nobody, but these know when what they propose may newly work."""
        self.steps["unreserve"] = tuple(
            Step(name, "Unreserve", self.plugins[name].unreserve, name in registry.built_in)
            for name in reversed(spec.plugins["reserve"])
            if overrides(registry[name], "unreserve")
        )
        self.order_changes = not self.steps["queueSort"][0].built_in
        """A user's sort key may depend on anything, so it is asked for again when a unit is taken."""
        self.judges_by_shape = all(step.built_in for point in _JUDGING_POINTS for step in self.steps[point])
        """A user's plugin may tell any two pods apart, so that one's failure says nothing about the other."""
        self._names_all_causes = all(step.built_in for point in _UNNAMED_POINTS for step in self.steps[point])
        self.known_dependence: Bounded[Hashable, dict[int, tuple[int, bool]]] = Bounded(16)
        """For each kind of preemptor, by row: the node's version, and whether its pods matter."""
        self._unguarded = {point: self.steps[point] for point in ("preEnqueue", "runTime", "queueSort")}
        for point in self.steps.keys() - _ASYNC_POINTS:
            self.steps[point] = tuple(
                step if step.built_in else guarded(step, self.guards[step.plugin])
                for step in self.steps[point]
            )

    def _set_up(self, name: str, kind: type[Plugin], args: object, *, built_in: bool) -> None:
        handle = Handle(self.shared, self.name, name, args)
        try:
            if built_in:
                self.plugins[name], self.hints[name] = instantiate(kind, args, handle)
                return
            self.guards[name] = Guard(
                min(kind.call_timeout, self.shared.longest_call), partial(self._slow, name)
            )
            handle._guard_indexer = lambda indexer: partial(self._index, name, indexer)
            handle._guard_aggregate = lambda aggregate: GuardedAggregate(
                aggregate, self.guards[name], partial(self.failed, name, "Aggregate")
            )
            self.plugins[name], hints = faults.contain(
                faults.STARTUP_SECONDS, instantiate, kind, args, handle
            )
            for each in faults.contain(faults.STARTUP_SECONDS, gang_kinds_of, self.plugins[name]):
                self.shared.gang_kinds.declare(replace(each, roles=partial(self._roles, name, each)))
        except Exception as error:
            place = None if built_in else faults.locate(error, _folder_of(kind))
            cause = str(error) if built_in else faults.describe(error)
            parts = (place, f"plugin {name} of profile {self.name}", cause)
            raise SetupError(": ".join(filter(None, parts))) from error
        self.hints[name] = [
            replace(hint, when=partial(self._ask, name, hint.when)) if hint.when else hint for hint in hints
        ]

    def mention_unused_plugins(self) -> None:
        """Once every profile is set up."""
        while self.shared.unused:
            name = self.shared.unused.pop()
            structlog.get_logger().warning("a plugin is loaded, but no profile enables it", plugin=name)

    def attach(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        """Put the tasks that a user's plugin starts on this loop under its deadline too."""
        plugin = self.plugins[name]
        if any(overrides(type(plugin), method) for method in ("run", "pre_bind", "bind", "post_bind")):
            guard_child_tasks(loop)

    def refuses_by_shape(self, plugins: frozenset[str]) -> bool:
        """Whether a refusal by these plugins holds for equal pods. A user's filter could only refuse more."""
        return self._names_all_causes and plugins.isdisjoint(self.guards)

    def nodes_to_score(self, total: int) -> int:
        """How many feasible nodes are enough for per-node plugins and extenders."""
        percentage = self._percentage or max(5, 50 - total // 125)
        return max(100, total * percentage // 100)

    # For the queue

    def gate(self, pod: Pod) -> str | None:
        """The PreEnqueue plugin that keeps this pod out. One that fails does not: the attempt reports it."""
        for step in self._unguarded["preEnqueue"]:
            try:
                if (self.call(step, pod) if step.built_in else self._in_bulk(step, pod)) is not None:
                    return step.plugin
            except (StatusError, Postponed):
                continue
        return None

    def sort_key(self, pod: Pod) -> tuple[Any, ...]:
        """A pod for which the plugin fails goes last."""
        (step,) = self._unguarded["queueSort"]
        try:
            return (0, self.call(step, pod) if step.built_in else self._in_bulk(step, pod))
        except (StatusError, Postponed):
            return (1, pod.created, pod.key)

    def current_sort_key(self, pod: Pod) -> tuple[Any, ...]:
        """As `sort_key`, for the few calls that precede a decision and so need no rationing."""
        try:
            return (0, self.call(self.steps["queueSort"][0], pod))
        except StatusError:
            return (1, pod.created, pod.key)

    def predict_run_time(self, pod: Pod) -> float | None:
        """The first answer that a plugin gives. One that fails gives none."""
        for step in self._unguarded["runTime"]:
            with contextlib.suppress(StatusError, Postponed):
                if (seconds := self._in_bulk(step, pod)) is not None:
                    return float(seconds)
        return None

    def record_run_time(self, pod: Pod, seconds: float) -> None:
        for step in self._unguarded["runTime"]:
            record = self.plugins[step.plugin].record_run_time
            with contextlib.suppress(StatusError, Postponed):
                self._in_bulk(replace(step, call=partial(_with_seconds, record, seconds)), pod)

    def _in_bulk(self, step: Step, pod: Pod) -> Any:
        call = partial(self.guards[step.plugin].call_in_bulk, step.point, pod, step.call)
        return self.call(Step(step.plugin, step.point, call, built_in=False), pod)

    def _ask(self, plugin: str, when: Callable[..., bool], pod: Pod, old: object, new: object) -> bool:
        """A hint that cannot be asked wakes the pod."""
        try:
            return self.guards[plugin].call_in_bulk("QueueingHint", pod, truth, when, pod, old, new)
        except Postponed:
            return True

    def _index(self, plugin: str, indexer: Callable[[Any], Any], obj: Any) -> Any:
        """An object for which the indexer fails has no keys."""
        try:
            return self.guards[plugin].call_in_bulk("Indexer", obj, index_keys, indexer, obj)
        except Postponed:
            raise
        except Exception as error:
            self.failed(plugin, "Indexer", error)
            return ()

    def _roles(self, plugin: str, kind: GangKind, workload: Unstructured) -> list[Role]:
        """Raises `ValueError`, for which the workload's pods are refused."""
        try:
            return self.guards[plugin].call("GangKind", workload, roles_of, kind, workload)
        except Exception as error:
            raise ValueError(self.failed(plugin, "GangKind", error).status.message) from error

    def hints_of(self, plugin: str) -> Sequence[Hint]:
        """A rejection that is not a plugin's, such as an extender's, is retried on any change."""
        return self.hints.get(plugin, ANY_CHANGE)

    def rules_out(self, plugins: frozenset[str], pod: Pod, node_name: str) -> bool:
        """Whether one of these plugins keeps the pod off the node, however much room that has."""
        node = self.shared.cache.nodes.get(node_name)
        return node is not None and any(
            self.plugins[name]._rules_out(pod, node) for name in plugins & self._node_filters
        )

    def hint_failed(self, plugin: str, error: Exception) -> None:
        self.failed(plugin, "QueueingHint", error)

    # Calling

    def begin_attempt(self) -> None:
        self._attempts += 1

    def call(self, step: Step, *args: object) -> Any:
        """Raises `StatusError` for an exception or an error status."""
        timed = not step.built_in or self._attempts % _TIMED_ATTEMPTS == 1
        started = perf_counter() if timed else 0.0
        try:
            result = step.call(*args)
        except (StatusError, Postponed):
            raise  # From the filters, which this plugin ran, or from its guard.
        except Exception as error:
            if timed:
                self.observer.plugin(step.plugin, step.point, "Error", perf_counter() - started)
            raise self.failed(step.plugin, step.point, error) from error
        if timed:
            self.observer.plugin(step.plugin, step.point, status_label(result), perf_counter() - started)
        if self.on_result:
            self.on_result(step, args, result)
        if type(result) is Status and result.code is Code.ERROR:
            raise self.error(step, result.message)
        return result

    async def call_async(self, step: Step, *args: object) -> Status | None:
        started = perf_counter()
        try:
            result: Status | None = await (step.call(*args) if step.built_in else self._await(step, *args))
            if result is not None:
                check_status(result, frozenset(Code) - {Code.WAIT})
        except StatusError as failure:
            raise StatusError(
                step.plugin, Status.error(_running(step.plugin, step.point, str(failure)))
            ) from failure
        except Exception as error:
            raise self.failed(step.plugin, step.point, error) from error
        if not step.built_in or self._attempts % _TIMED_ATTEMPTS == 1:
            self.observer.plugin(step.plugin, step.point, status_label(result), perf_counter() - started)
        if result is not None and result.code is Code.ERROR:
            raise self.error(step, result.message)
        return result

    async def _await(self, step: Step, state: object, pod: Any, node: object) -> Any:
        plugin, guard = self.plugins[step.plugin], self.guards[step.plugin]
        # A binding that is on its way must be seen through, or its room would be given away.
        return await await_guarded(
            guard,
            step.point,
            partial(step.call, state, pod, node),
            pod,
            plugin.await_timeout,
            excused=lambda: pod.uid in plugin.handle._binding,
        )

    async def run(self, name: str) -> None:
        """A plugin's background task, once."""
        start, guard = self.plugins[name].run, self.guards.get(name)
        await (await_guarded(guard, "Run", start) if guard else start())

    def observe(self, point: str, started: float, status: str = "Success") -> None:
        self.observer.extension_point(self.name, point, status, perf_counter() - started)

    def error(self, step: Step, message: str) -> StatusError:
        """For an error that a plugin reports itself."""
        self.observer.plugin_error(step.plugin, step.point)
        return StatusError(step.plugin, Status.error(_running(step.plugin, step.point, message)))

    def failed(self, plugin: str, point: str, error: Exception) -> StatusError:
        """Count an exception, and log its traceback unless the same line has raised it before."""
        self.observer.plugin_error(plugin, point)
        cause = faults.origin(error)
        frame = cause.__traceback__
        while frame and frame.tb_next:
            frame = frame.tb_next
        # An interruption lands on any line of a loop.
        overran = isinstance(error, faults.DeadlineExceeded)
        site = (
            plugin,
            point,
            type(error),
            frame and not overran and (frame.tb_frame.f_code, frame.tb_lineno),
        )
        if not self._logged.get(site) and not (overran and cause is error):
            self._logged.put(site, True)
            trace = as_text("".join(traceback.format_exception(error)))
            self._log.error("plugin failed", plugin=plugin, extension_point=point, exception=trace)
        message = _running(plugin, point, faults.describe(error))
        self.on_failure(message, cause)
        return StatusError(plugin, Status.error(message))

    def _slow(self, plugin: str, point: str, seconds: float) -> None:
        if point in ("QueueingHint", "Indexer", "Aggregate", "Run"):  # These are not timed otherwise.
            self.observer.plugin(plugin, point, "Success", seconds)
        now, logged_at = perf_counter(), self._slow_logged_at.get((plugin, point))
        if logged_at is None or now - logged_at >= _SLOW_LOG_SECONDS:
            self._slow_logged_at[plugin, point] = now
            self._log.warning("slow plugin", plugin=plugin, extension_point=point, seconds=round(seconds, 3))


def _with_seconds(record: Callable[[Pod, float], None], seconds: float, pod: Pod) -> None:
    record(pod, seconds)


def _folder_of(kind: type[Plugin]) -> Path | None:
    file = getattr(inspect.getmodule(kind), "__file__", None)
    return Path(file).parent if file else None


def status_label(result: object) -> str:
    return result.code.value if isinstance(result, Status) else "Success"


def _running(plugin: str, point: str, cause: str) -> str:
    if point == "Filter":
        return f'running "{plugin}" filter plugin: {cause}'
    return f'running {point} plugin "{plugin}": {cause}'
