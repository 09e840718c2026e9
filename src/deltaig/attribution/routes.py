"""Choose the route for a model and a method. A route is imported only when it is needed."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from deltaig.attribution.route import Route, Setup, in_blocks
from deltaig.errors import UnsupportedModelError
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.trees import Trees

# A form's class -> the module whose `build(setup)` returns its Integrated Gradients route.
IG_ROUTES = {
    "Differentiable": "deltaig.attribution.smooth.route",
    "KernelMachine": "deltaig.attribution.smooth.route",
    "Linear": "deltaig.attribution.linear",
    "Mixed": "deltaig.attribution.smooth.route",
    "Network": "deltaig.attribution.smooth.route",
    "Opaque": "deltaig.attribution.smooth.route",
    "Trees": "deltaig.attribution.trees.route",
}


def build_route(setup: Setup) -> Route:
    obstacle = setup.model.why_no_ig
    form = None if obstacle else setup.model.translation.form
    if setup.method != "ig" and not _serves(form, setup.method):
        return build_from_predictions(setup)
    if obstacle:
        raise UnsupportedModelError(
            f'{obstacle} Use method="shapley" (--method shapley), which explains any model.'
        )
    with _collector_paused():
        route = import_module(IG_ROUTES[type(form).__name__]).build(setup)
    if isinstance(form, Linear | Trees):
        return in_blocks(route, len(setup.model.translation.encoding.sources))
    return route


def build_from_predictions(setup: Setup) -> Route:
    """Shapley values or occlusion for any model."""
    return import_module(f"deltaig.attribution.{setup.method}").build(setup)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects as it loads that looking for garbage would take half the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _serves(form: object, method: str) -> bool:
    """Whether the form's own route gives this method's exact values too."""
    kinds = (Linear, Trees) if method == "shapley" else (Linear,)
    return isinstance(form, kinds) and form.link.kind == "identity"
