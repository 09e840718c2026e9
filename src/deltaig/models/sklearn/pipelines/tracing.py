"""Follow the user's columns through nested pipelines and side-by-side branches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.arrays import Index
from deltaig.errors import UnsupportedModelError
from deltaig.models.overrides import overrides
from deltaig.models.sklearn.lineage import is_a, is_stock, name_of
from deltaig.models.sklearn.pipelines.columnwise_steps import (
    changes_nothing,
    elementwise,
    follow_columnwise,
)
from deltaig.models.sklearn.pipelines.flow import Feature, Flow, Mixing, Survey
from deltaig.models.sklearn.wrappers import unwrap


def trace(transformers: Sequence[Any], count: int | None, survey: Survey) -> Flow:
    """The flow after these steps. One that is not understood raises, once `survey` is filled."""
    if count is None:
        raise _not_understood(transformers[0])
    flow = Flow(tuple(map(Feature, range(count))), lambda data: data)
    for step in transformers:
        flow = _follow(step, flow, survey)
    return flow


def unread_columns(first: Any, count: int) -> frozenset[int]:
    """The columns that a pipeline's first step drops unseen."""
    if not is_stock(first, "ColumnTransformer"):
        return frozenset()
    return frozenset(range(count)).difference(*(at for _, _, at in _branches(first, count)))


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _follow(step: Any, flow: Flow, survey: Survey) -> Flow:
    step = unwrap(step)
    if is_skipped(step):
        return flow
    if overrides(step):
        raise _not_understood(step)
    if is_a(step, "Pipeline"):
        for _, inner in step.steps:
            flow = _follow(inner, flow, survey)
        return flow
    before = flow.reach

    def reach(data: Any) -> Any:
        return step.transform(before(data))

    if is_a(step, "ColumnTransformer", "FeatureUnion"):
        flow = _follow_branches(step, flow, survey)
    elif not changes_nothing(step):
        flow = _follow_single(step, flow, reach, survey)
    return replace(flow, reach=reach)


def _follow_single(step: Any, flow: Flow, reach: Callable[[Any], Any], survey: Survey) -> Flow:
    if flow.mixing is None:
        features = follow_columnwise(step, flow.features, reach, survey)
        if features is not None:
            return replace(flow, features=tuple(features))

    from deltaig.models.sklearn.pipelines.mixing_steps import affine_stage, mixing_stage

    stage = mixing_stage(step) or (affine_stage(step, flow.width) if flow.mixing else None)
    if stage is None:
        raise _not_understood(step, flow.mixing)
    survey.need_numbers(flow.features)
    return flow.staged(stage, name_of(step))


def _follow_branches(union: Any, flow: Flow, survey: Survey) -> Flow:
    weights = union.transformer_weights or {}
    ends, obstacles = [], []
    for name, step, columns in _branches(union, flow.width):
        try:
            end = _follow(step, _branch_start(flow, columns), survey)
            ends.append((columns, _weighted(end, weights.get(name))))
        except UnsupportedModelError as obstacle:
            # The other branches still tell what their columns must hold.
            obstacles.append(obstacle)
    if obstacles:
        raise obstacles[0]
    if flow.mixing is not None:
        return flow.staged(_side_by_side(ends, flow.width), flow.mixing.step)
    flows = [end for _, end in ends]
    features = tuple(feature for end in flows for feature in end.features)
    mixed = next((end.mixing for end in flows if end.mixing is not None), None)
    if mixed is None:
        return replace(flow, features=features)
    bounds = np.cumsum([len(end.features) for end in flows])
    blocks = np.split(np.arange(len(features)), bounds[:-1])
    stage = _side_by_side(list(zip(blocks, flows, strict=True)), len(features))

    def encode(data: Any) -> Any:
        return np.hstack([end.encode(data) for end in flows])

    return Flow(features, flow.reach, Mixing(encode, (stage,), stage.width, mixed.step))


def _branches(union: Any, width: int) -> Iterator[tuple[str, Any, Index]]:
    """Each branch that has an output, with the positions of the columns that it reads."""
    if is_a(union, "FeatureUnion"):
        listed = [(name, step, range(width)) for name, step in union.transformer_list]
    else:
        # Names, masks, slices and callables are all resolved here when the transformer is fitted.
        resolved = union._transformer_to_input_indices
        listed = [(name, step, resolved[name]) for name, step, _ in union.transformers_]
    for name, step, columns in listed:
        if len(columns) and not (isinstance(step, str) and step == "drop"):
            yield name, step, np.array(columns) % width


def _branch_start(flow: Flow, columns: Index) -> Flow:
    from sklearn.utils import _safe_indexing

    def reach(data: Any) -> Any:
        return _safe_indexing(flow.reach(data), columns.tolist(), axis=1)

    if flow.mixing is None:
        return Flow(tuple(flow.features[at] for at in columns), reach)
    return Flow((), reach, replace(flow.mixing, stages=(), width=len(columns)))


def _weighted(flow: Flow, weight: Any) -> Flow:
    if weight is None:
        return flow

    def reach(data: Any) -> Any:
        return flow.reach(data) * weight

    if flow.mixing is not None:
        from deltaig.models.forms.mixing import Affine

        scaling = Affine.scaling(np.full(flow.width, weight), np.zeros(flow.width))
        return replace(flow.staged(scaling, flow.mixing.step), reach=reach)
    if weight < 0:
        return Flow(tuple(feature.switched() for feature in flow.features), reach)
    return Flow(tuple(elementwise(flow.features, lambda x: x * weight, reach)), reach)


def _side_by_side(ends: Sequence[tuple[Index, Flow]], count: int) -> Any:
    from deltaig.models.forms.mixing import Branch, SideBySide

    branches = [Branch(at, end.mixing.stages if end.mixing else ()) for at, end in ends]
    return SideBySide(branches, count)


def _not_understood(step: Any, mixing: Mixing | None = None) -> UnsupportedModelError:
    name = name_of(step)
    if is_a(step, "FunctionTransformer"):
        name += f"({getattr(step.func, '__name__', 'func')})"
    place = f" after {mixing.step}, which mixes columns" if mixing else ""
    return UnsupportedModelError(
        f"Integrated Gradients cannot follow the columns through the pipeline step {name}{place}. "
        "Name that step in attribute_after to credit its outputs."
    )
