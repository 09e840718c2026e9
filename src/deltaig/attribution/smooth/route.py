"""Choose how to integrate a form under its head: exactly if mathematics allows, else adaptively."""

from functools import cache, partial
from typing import Any

from deltaig.attribution.loss import Loss
from deltaig.attribution.route import Credit, Route, Setup
from deltaig.attribution.smooth import adaptive, gauss, linked_linear, rbf, relu
from deltaig.attribution.smooth.head import Head
from deltaig.attribution.smooth.paths import BATCH_NUMBERS, Method, Tiling
from deltaig.models.forms.smooth import Differentiable, Network
from deltaig.tables.memory import require_memory
from deltaig.tables.table import Table


def build(setup: Setup) -> Route:
    form = setup.model.translation.form
    tiling, choose = Tiling(setup, form), cache(partial(_choose, setup, form))

    def explain(rows: Table, loss: Loss | None) -> Credit:
        return tiling.run(choose(Head(form.link, loss).degree), rows, loss)

    return explain


def _choose(setup: Setup, form: Any, head_degree: int | None) -> Method:
    form = form.merged() if isinstance(form, Network) else form
    if isinstance(form, Network) and len(form.layers) == 1:
        return linked_linear.method(form, len(setup.baseline))
    if isinstance(form, Network) and relu.applies(form):
        return relu.method(form)
    machine = rbf.as_mixed(form)
    if machine is not None and rbf.keeps_lines(machine) and head_degree == 1:
        return rbf.method(machine)
    outputs = setup.model.scores(setup.baseline.take([0])).shape[1]
    features = len(setup.model.translation.encoding.sources)
    # A call into a framework has much more overhead to hide than one into NumPy.
    numbers = BATCH_NUMBERS * (2 if isinstance(form, Differentiable) else 1)
    points = max(1, numbers // (outputs * features + form.width))
    if form.degree is not None and head_degree is not None:
        return gauss.method(form, form.degree * head_degree, points)
    require_memory((2 * adaptive.NODES, outputs, features), "The gradients along one path")
    longest = None if machine is None else partial(rbf.longest_pieces, machine)
    return adaptive.method(setup, form, points, longest)
