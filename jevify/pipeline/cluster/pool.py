"""Ray Data's part: tasks that read, and a pool of actors that work on what was read."""

import logging
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import ceil
from typing import Any, NamedTuple, TypeVar
from uuid import UUID, uuid4

from jevify.core.display import shorten
from jevify.core.errors import InputError, JevifyError, ServerError
from jevify.core.flags import flag, is_command_line, on_command_line
from jevify.core.privacy import READERS, Readers, readable_by
from jevify.core.progress import Progress
from jevify.pipeline.cluster.nodes import own_version, require_version
from jevify.pipeline.inputs import RunnerSettings

Given = TypeVar("Given")
Part = TypeVar("Part")
Result = TypeVar("Result")

_MOST_TRIES = 4
_LOOKS_FOR_ROOM = 12


class PoolSize(NamedTuple):
    """How many actors, and what each asks Ray for."""

    actors: int
    cpus: int = 1
    gpus: int = 0


class _Driver(NamedTuple):
    """What a worker must share with the process that started the job."""

    version: str
    is_command_line: bool
    readers: Readers

    @classmethod
    def this(cls) -> "_Driver":
        return cls(own_version(), is_command_line(), READERS.get())

    @contextmanager
    def imitated(self) -> Iterator[None]:
        with on_command_line(self.is_command_line), readable_by(self.readers):
            require_version(self.version)
            yield

    def run(self, work: Callable[[Any], Any], item: Any) -> Any:
        """A failure travels as a value, so that it keeps its kind and Ray prints no traceback."""
        try:
            with self.imitated():
                return work(item)
        except JevifyError as error:
            return error


def pool_size(settings: RunnerSettings | None, actors: int | None, parts: int) -> PoolSize:
    """With no `settings`, for work that asks no model."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = [int(node["CPU"]) for node in nodes if node.get("CPU")]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))

    def count(usual: int, most: int, unit: str) -> int:
        if (actors or 1) > most:
            raise InputError(
                f"Each actor needs a {unit}, and the Ray cluster has {most}. "
                + (f"Lower {flag('actors')}, or add nodes." if most else "Add a node that has one.")
            )
        return min(actors or usual, most, parts)

    if not (settings and settings.recipe.endpoint.is_local):
        # A second actor keeps a server busy while the first waits for a check.
        usual = max(2, len(settings.urls)) if settings else sum(cpus)
        return PoolSize(count(usual, sum(cpus), "CPU"))
    device = settings.recipe.endpoint.device or ("cuda" if gpus else "cpu")
    if device in ("cuda", "cuda:0"):
        return PoolSize(count(gpus, gpus, "GPU"), cpus=0, gpus=1)
    if device.startswith("cuda"):
        raise InputError(
            f"With {flag('ray')}, Ray picks the GPU. Set endpoint.device: cuda, not {device}."
        )
    # Ray gives torch as many threads as the actor has CPUs.
    number = count(len(cpus), sum(cpus), "CPU")
    return PoolSize(number, max(min(cpus) // ceil(number / len(cpus)), 1))


def say_if_busy(unit: str, progress: Progress) -> None:
    """Ray queues in silence the work for which it has no free `unit`, a CPU or a GPU."""
    import ray

    # What has just been given back takes a moment to show as free.
    for _ in range(_LOOKS_FOR_ROOM):
        if ray.available_resources().get(unit, 0) >= 1:
            return
        time.sleep(0.25)
    total = int(ray.cluster_resources().get(unit, 0))
    progress.say(
        f"Waiting for a {unit}: the Ray cluster has {total}, and none is free. `ray status` shows "
        "what holds them."
    )


def each_in_a_task(work: Callable[[Given], Result], items: Sequence[Given]) -> list[Result]:
    import ray

    driver = _Driver.this()
    task = ray.remote(lambda item: driver.run(work, item))
    with _as_our_errors():
        return [_raised(ray.get(one)) for one in [task.remote(item) for item in items]]


def stored_by_tasks(
    work: Callable[[Given], Iterable[Any]], items: Sequence[Given]
) -> Iterator[Iterator[Any]]:
    """For each item, references to what `work` yields. It stays on the nodes until `fetch`ed."""
    import ray

    driver = _Driver.this()

    def yielded(item: Given) -> Iterator[Any]:
        try:
            with driver.imitated():
                yield from work(item)
        except JevifyError as error:
            yield error

    # With no CPU of its own, a task can make again what a dead node held while actors hold all.
    task = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(yielded)
    at_once = max(int(ray.cluster_resources().get("CPU", 1)), 1)
    running = deque(task.remote(item) for item in items[:at_once])
    for item in items[at_once:]:
        yield running.popleft()
        running.append(task.remote(item))
    yield from running


def fetch(reference: Any) -> Any:
    import ray

    with _as_our_errors():
        return _raised(ray.get(reference))


def spread(
    sources: Sequence[Given],
    read: Callable[[Given], Iterable[Part]],
    open_worker: Callable[[Progress], Callable[[Part], Result]],
    size: PoolSize,
    progress: Progress,
) -> Iterator[Result]:
    """Each part's result, as it comes. Ray gives a dead actor's part to another."""
    import ray.data

    say_if_busy("GPU" if size.gpus else "CPU", progress)
    # One row is one part, and each a block of its own, so that Ray schedules them one by one.
    told: set[str] = set()
    with _as_our_errors(), _quietly():
        dataset = ray.data.from_arrow(list(map(_packed, sources)))
        dataset.context.target_max_block_size = 1
        dataset.context.enable_progress_bars = False
        dataset = dataset.map_batches(
            partial(_read, _Driver.this(), read),
            batch_size=1,
            batch_format="pyarrow",
            num_cpus=0,  # The actors may hold every CPU.
            compute=ray.data.TaskPoolStrategy(size=size.actors),
        ).map_batches(
            _Actor,
            fn_constructor_args=[_Driver.this(), open_worker, _Tries.beside_the_driver()],
            compute=ray.data.ActorPoolStrategy(size=size.actors, max_tasks_in_flight_per_actor=1),
            num_cpus=size.cpus,
            num_gpus=size.gpus,
            batch_size=1,
            batch_format="pyarrow",
        )
        for batch in dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            for result, warned in _unpacked(batch):
                progress.warn(*(one for one in dict.fromkeys(warned) if one not in told))
                told.update(warned)
                yield _raised(result)


def _read(driver: _Driver, read: Callable[[Any], Iterable[Any]], batch: Any) -> Iterator[Any]:
    try:
        with driver.imitated():
            for source in _unpacked(batch):
                yield from (_packed((uuid4(), part)) for part in read(source))
    except JevifyError as error:
        yield _packed((uuid4(), error))


class _Tries:
    """Ray Data would hand out for ever a part that kills each actor that takes it."""

    def __init__(self) -> None:
        self._counts: Counter[UUID] = Counter()

    @classmethod
    def beside_the_driver(cls) -> Any:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

        here = OnNode(ray.get_runtime_context().get_node_id(), soft=False)
        return ray.remote(num_cpus=0, scheduling_strategy=here)(cls).remote()

    def refusal(self, part: UUID) -> ServerError | None:
        self._counts[part] += 1
        if self._counts[part] <= _MOST_TRIES:
            return None
        return ServerError(
            f"{_MOST_TRIES} workers in a row died on one part, most likely for lack of memory. "
            "See the nodes' memory and Ray's logs, then run the same job again."
        )


class _Actor:
    def __init__(
        self, driver: _Driver, open_worker: Callable[[Progress], Callable[[Any], Any]], tries: Any
    ) -> None:
        self._driver, self._progress, self._tries = driver, Progress(), tries
        self._work = driver.run(open_worker, self._progress)

    def __call__(self, batch: Any) -> Any:
        ((part_id, part),) = _unpacked(batch)
        refusal = self._driver.run(fetch, self._tries.refusal.remote(part_id))
        failures = [one for one in (part, self._work, refusal) if isinstance(one, JevifyError)]
        result = failures[0] if failures else self._driver.run(self._work, part)
        warned, self._progress.warnings = self._progress.warnings, []
        return _packed((result, warned))


def _raised(result: Any) -> Any:
    if isinstance(result, JevifyError):
        raise result
    return result


def _packed(value: Any) -> Any:
    import pyarrow
    from ray import cloudpickle

    return pyarrow.table({"data": pyarrow.array([cloudpickle.dumps(value)], "large_binary")})


def _unpacked(batch: Any) -> list[Any]:
    from ray import cloudpickle

    return [cloudpickle.loads(cell.as_py()) for cell in batch["data"]]


@contextmanager
def _as_our_errors() -> Iterator[None]:
    from ray.exceptions import RayError

    try:
        yield
    except RayError as error:
        cause = getattr(error, "cause", None) or error
        raise ServerError(
            f"Ray gave up ({type(cause).__name__}: {shorten(' '.join(str(cause).split()), 300)}). "
            "See `ray status` and the nodes' memory, then run the same job again."
        ) from None


@contextmanager
def _quietly() -> Iterator[None]:
    """Ray Data's own account stays in its log file."""
    logger = logging.getLogger("ray.data")
    shown = {one: one.level for one in logger.handlers if one.name == "console"}
    for handler in shown:
        handler.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="ray")
            yield
    finally:
        for handler, level in shown.items():
            handler.setLevel(level)
