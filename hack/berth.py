"""`berth run` as a child process, seen as an operator sees it: by its logs, routes and exit status."""

import contextlib
import http.client
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from hack.controlplane import scheduler_config
from hack.process import Process, free_port

BERTH = Path(sys.executable).with_name("berth")


class Berth(Process):
    """Runs on `scheduler_config(config)`. `args` come last, and the last of a repeated flag wins."""

    def __init__(
        self,
        kubeconfig: Path,
        directory: Path,
        config: Mapping[str, Any] | None = None,
        args: Sequence[str | Path] = (),
        *,
        env: Mapping[str, str] | None = None,
        program: Path = BERTH,
    ) -> None:
        self.port = free_port()
        self.config_path = directory / f"berth-{self.port}.json"
        self.config_path.write_text(json.dumps(scheduler_config(config), indent=2))
        flags = ["--kubeconfig", str(kubeconfig), "--config", str(self.config_path)]
        super().__init__(
            [program, "run", *flags, "--listen", f"127.0.0.1:{self.port}", *args],
            directory / f"berth-{self.port}.log",
            env=env,
            cwd=directory,
        )

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of one of its routes."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def wait_ready(self) -> Self:
        self.wait_until(lambda: self.get("/readyz")[0] == 200)
        return self

    def logs(self, **fields: object) -> list[dict[str, Any]]:
        """The JSON log lines so far that have these fields."""
        *lines, _unfinished = self.output().split("\n")
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [each for each in records if all(each.get(key) == value for key, value in fields.items())]

    def metrics(self) -> list[Sample]:
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name: str, /, **labels: str) -> float | None:
        """The sum of the samples with this name and these labels, or None if there are none."""
        values = [
            sample.value
            for sample in self.metrics()
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
