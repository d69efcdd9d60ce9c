"""A Deployment is healthy while enough of its replicas are ready."""

import json
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.health import Judged, Opinion, Scope, Status, Verdict
from wit_world.imports.types import Error_Failed, Error_InvalidSettings, Service

P = ParamSpec("P")
R = TypeVar("R")

NO_OPINION = Opinion(verdict=None, recheck_after_ms=None)


def reported(function: Callable[P, R]) -> Callable[P, R]:
    """Returns an exception as the call's error. Left alone, it traps and its text is lost."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Err:
            raise
        except Exception as error:
            raise Err(Error_Failed(f"{type(error).__name__}: {error}")) from error

    return guarded


def minimum_of(settings: str) -> int:
    fields = json.loads(settings)
    minimum = fields.pop("minimum", 1)
    if fields:
        raise Err(Error_InvalidSettings(f"unknown field: {', '.join(fields)}"))
    # Not isinstance, which takes a bool for an int.
    if type(minimum) is not int or minimum < 0:
        raise Err(Error_InvalidSettings("`minimum` must be a whole number, 0 or more"))
    return minimum


class Health(exports.Health):
    @reported
    def load(self, settings: str) -> Scope:
        minimum_of(settings)
        return Scope.OBJECTS

    @reported
    def check_object(self, settings: str, service: Service, object: str) -> Opinion:
        found = json.loads(object)
        if (found.get("apiVersion"), found.get("kind")) != ("apps/v1", "Deployment"):
            return NO_OPINION
        ready = int((found.get("status") or {}).get("readyReplicas", 0))
        needed = minimum_of(settings)
        status = Status.HEALTHY if ready >= needed else Status.DEGRADED
        return Opinion(Verdict(status, f"{ready} ready replicas, {needed} needed"), recheck_after_ms=None)

    def check_missing(self, settings: str, service: Service, declared: str) -> Opinion:
        return NO_OPINION

    def check_service(self, settings: str, service: Service, objects: list[Judged]) -> Opinion:
        return NO_OPINION
