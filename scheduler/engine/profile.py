"""One scheduler name's plugins, set up and in order. Every call into a plugin goes through here."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import structlog

from scheduler import config
from scheduler.engine.observer import Observer
from scheduler.engine.registry import Registry, overrides
from scheduler.engine.steps import Step, check_status, step_for
from scheduler.framework import NODES, OWN_POD, PODS, Action, Code, Handle, Hint, Plugin, Pod, Status
from scheduler.framework.experimental import Bounded
from scheduler.framework.failure import Halt
from scheduler.framework.handle import Commons

ANY_CHANGE = (Hint(NODES), Hint(PODS), Hint(OWN_POD, Action.UPDATE))

_TIMED_ATTEMPTS = 10  # Built-in plugins are timed in one attempt of this many, as upstream's are.


class SetupError(Exception):
    """A plugin could not be set up."""


class Profile:
    def __init__(
        self, spec: config.Profile, registry: Registry, commons: Commons, observer: Observer
    ) -> None:
        self.name = spec.scheduler_name
        self.weights = spec.weights
        self.plugins: dict[str, Plugin] = {}
        self.hints: dict[str, Sequence[Hint]] = {}
        self._percentage = spec.percentage_of_nodes_to_score
        self._observer = observer
        self._log = structlog.get_logger(profile=self.name)
        self._logged: Bounded[object, bool] = Bounded(256)
        self._attempts = 0
        for name in dict.fromkeys(name for names in spec.plugins.values() for name in names):
            try:
                self._set_up(name, registry[name], spec.args.get(name), commons)
            except Exception as error:
                raise SetupError(f"plugin {name} of profile {self.name}: {error}") from error
        self.steps: dict[str, tuple[Step, ...]] = {
            point: tuple(
                step
                for name in names
                if (step := step_for(name, self.plugins[name], point, built_in=name in registry.built_in))
            )
            for point, names in spec.plugins.items()
        }
        self.post_filter_hinters = frozenset(
            step.plugin for step in self.steps["postFilter"] if overrides(registry[step.plugin], "hints")
        )
        """PostFilter plugins reject nobody, but these know when their remedy may newly work."""
        self.steps["unreserve"] = tuple(
            Step(name, "Unreserve", self.plugins[name].unreserve, name in registry.built_in)
            for name in reversed(spec.plugins["reserve"])
            if overrides(registry[name], "unreserve")
        )

    def _set_up(self, name: str, kind: type[Plugin], args: object, commons: Commons) -> None:
        plugin = self.plugins[name] = kind()
        plugin.args = args
        handle = plugin.handle = Handle(commons, self.name, name, args)
        plugin.setup()
        handle._set_up = True
        declared = plugin.hints()
        hints = [*ANY_CHANGE, *map(Hint, handle._watched)] if declared is None else list(declared)
        if not all(isinstance(hint, Hint) for hint in hints):
            raise TypeError("hints() must give Hint objects")
        self.hints[name] = hints

    def nodes_to_score(self, total: int) -> int:
        """How many feasible nodes are enough for per-node plugins and extenders."""
        percentage = self._percentage or max(5, 50 - total // 125)
        return max(100, total * percentage // 100)

    # For the queue

    def gate(self, pod: Pod) -> str | None:
        """The PreEnqueue plugin that keeps this pod out. One that fails does not: the attempt reports it."""
        for step in self.steps["preEnqueue"]:
            try:
                if self.call(step, pod) is not None:
                    return step.plugin
            except Halt:
                continue
        return None

    def sort_key(self, pod: Pod) -> tuple[Any, ...]:
        """A pod for which the plugin fails goes last."""
        try:
            return (0, self.call(self.steps["queueSort"][0], pod))
        except Halt:
            return (1, pod.created, pod.key)

    def hints_of(self, plugin: str) -> Sequence[Hint]:
        """A rejection that is not a plugin's, such as an extender's, is retried on any change."""
        return self.hints.get(plugin, ANY_CHANGE)

    def hint_failed(self, plugin: str, error: Exception) -> None:
        self.failed(plugin, "QueueingHint", error)

    # Calling

    def begin_attempt(self) -> None:
        self._attempts += 1

    def call(self, step: Step, *args: object) -> Any:
        """Raises `Halt` for an exception or an error status."""
        timed = not step.built_in or self._attempts % _TIMED_ATTEMPTS == 1
        started = perf_counter() if timed else 0.0
        try:
            result = step.call(*args)
        except Halt:
            raise  # From the filters, which this plugin ran.
        except Exception as error:
            raise self.failed(step.plugin, step.point, error) from error
        if timed:
            self._observer.plugin(step.plugin, step.point, status_label(result), perf_counter() - started)
        if type(result) is Status and result.code is Code.ERROR:
            raise self.error(step, result.message)
        return result

    async def call_async(self, step: Step, *args: object) -> Status | None:
        started = perf_counter()
        try:
            result: Status | None = await step.call(*args)
            if result is not None:
                check_status(result, frozenset(Code) - {Code.WAIT})
        except Halt as halt:
            raise Halt(step.plugin, Status.error(_running(step.plugin, step.point, str(halt)))) from halt
        except Exception as error:
            raise self.failed(step.plugin, step.point, error) from error
        if not step.built_in or self._attempts % _TIMED_ATTEMPTS == 1:
            self._observer.plugin(step.plugin, step.point, status_label(result), perf_counter() - started)
        if result is not None and result.code is Code.ERROR:
            raise self.error(step, result.message)
        return result

    def observe(self, point: str, started: float, status: str = "Success") -> None:
        self._observer.extension_point(self.name, point, status, perf_counter() - started)

    def error(self, step: Step, message: str) -> Halt:
        """For an error that a plugin reports itself."""
        self._observer.plugin_error(step.plugin, step.point)
        return Halt(step.plugin, Status.error(_running(step.plugin, step.point, message)))

    def failed(self, plugin: str, point: str, error: Exception) -> Halt:
        """Count an exception, and log its traceback unless the same line has raised it before."""
        self._observer.plugin_error(plugin, point)
        frame = error.__traceback__
        while frame and frame.tb_next:
            frame = frame.tb_next
        site = (plugin, point, type(error), frame and (frame.tb_frame.f_code, frame.tb_lineno))
        if not self._logged.get(site):
            self._logged.put(site, True)
            self._log.error("plugin failed", plugin=plugin, extension_point=point, exc_info=error)
        return Halt(plugin, Status.error(_running(plugin, point, f"{type(error).__name__}: {error}")))


def status_label(result: object) -> str:
    return result.code.value if isinstance(result, Status) else "Success"


def _running(plugin: str, point: str, cause: str) -> str:
    if point == "Filter":
        return f'running "{plugin}" filter plugin: {cause}'
    return f'running {point} plugin "{plugin}": {cause}'
