"""Whether every node can do the job, found out before any of it is done."""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from jevify.core.errors import InputError, ServerError
from jevify.core.flags import flag
from jevify.recipe.schema import Recipe
from jevify.tables.locations import Location

_SECONDS_TO_ANSWER = 20


def key_variables(recipe: Recipe) -> list[str]:
    """Those that hold the recipe's keys. No key is sent, since Ray logs and spills what it gets."""
    if recipe.endpoint.holds_a_key:
        raise InputError(
            f"The recipe itself holds a key, which {flag('ray')} could leave in the cluster's "
            "files. Put it in a variable, and name that in endpoint.api_key_env, or as ${VAR} in a "
            "header."
        )
    return recipe.endpoint.variables


def check_nodes(variables: Sequence[str], locations: Sequence[Location]) -> None:
    """Each node has this jevify, has the variables set, and sees the locations."""
    for node, version in _on_each_node(_version_reader()):
        _require_same(node, version, own_version())

    def lacking() -> tuple[list[str], list[str]]:
        unset = [name for name in variables if not os.environ.get(name, "").strip()]
        return unset, [str(one) for one in locations if not one.is_visible()]

    for node, (unset, unseen) in _on_each_node(lacking):
        if unset:
            raise InputError(
                f"{node} has no key in {unset[0]}. Set it on every node before `ray start`."
            )
        if unseen:
            raise InputError(
                f"{node} cannot see {unseen[0]}. Use a path that every node has mounted, or an "
                "object store."
            )


@cache
def own_version() -> str:
    return _version_reader()()


def require_version(drivers: str) -> None:
    """For a worker, whose node may have joined after the others were checked."""
    _require_same(f"A Ray worker on {socket.gethostname()}", own_version(), drivers)


def _require_same(who: str, version: str, drivers: str) -> None:
    if version != drivers:
        raise InputError(
            f"{who} has {version}, and the driver has {drivers}. Their prompts could differ: "
            "install the same jevify on every node."
        )


def _version_reader() -> Callable[[], str]:
    """A nested function travels whole, so it also runs where jevify is another, or missing."""

    def version() -> str:
        import hashlib
        import importlib.util
        from pathlib import Path

        spec = importlib.util.find_spec("jevify")
        if not (spec and spec.origin):
            return "no jevify"
        # Two checkouts can differ under one version number.
        files = sorted(Path(spec.origin).parent.rglob("*.py"))
        code = b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
        return f"the jevify version {hashlib.sha256(code).hexdigest()[:10]}"

    return version


def _on_each_node(work: Callable[[], Any]) -> Iterator[tuple[str, Any]]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

    task = ray.remote(num_cpus=0)(work)
    started = {
        task.options(scheduling_strategy=OnNode(node["NodeID"], soft=False)).remote(): node
        for node in ray.nodes()
        if node["Alive"]
    }
    ray.wait(list(started), num_returns=len(started), timeout=_SECONDS_TO_ANSWER)
    for answer, node in started.items():
        name = f"The Ray node {node['NodeManagerAddress']} ({node['NodeID'][:8]})"
        try:
            yield name, ray.get(answer, timeout=0.1)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or type(error).__name__
            raise ServerError(
                f"{name} did not run a first task within {_SECONDS_TO_ANSWER} s ({cause}). See "
                "`ray status`, and check that the node has jevify with the 'ray' extra."
            ) from None
