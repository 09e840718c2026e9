"""Check at the door that the models can be compared, and line up their features and classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from deltaig.arrays import Index, Mask
from deltaig.compare.contender import Contender, naming
from deltaig.compare.options import Options
from deltaig.compare.stream.feed import Feed, Layout, find_column
from deltaig.errors import InputError, listing
from deltaig.models.inputs import Inputs
from deltaig.models.model import ReadOptions
from deltaig.tables.labels import class_positions
from deltaig.tables.sampling import text_keys
from deltaig.tables.table import Table

_UNITS = {"prediction": "predictions", "log-odds": "log-odds", "margin": "margins"}
_ONE_LOGIT = (
    'If a network or a function returns one logit, pass output_kind="classification" '
    "(--output-kind classification)."
)


@dataclass(frozen=True, eq=False)
class Lineup:
    """contenders: A, B and then the twins.

    features: the columns that any model reads, in the table's order.
    categories: those that are categories by their type or to any model.
    guessed: the models that know their classes only as 0, 1, ..., and took the other's labels.
    """

    contenders: tuple[Contender, ...]
    features: tuple[str, ...]
    categories: Mask
    segment_by: tuple[str, ...]
    layout: Layout
    guessed: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def pair(self) -> tuple[Contender, Contender]:
        return self.contenders[0], self.contenders[1]


def line_up(model_a: Any, model_b: Any, feed: Feed, options: Options) -> Lineup:
    head = feed.head
    targets = [head.names.index(name) for name in feed.targets]
    id_at = None
    if options.id_column is not None:
        id_at = find_column(head.names, options.id_column, "id_column")
    aside = {*targets, *(head.names.index(name) for name in feed.echoes), id_at}
    pool = np.array([at for at in range(len(head.columns)) if at not in aside], dtype=np.intp)

    twins = {f"twin {n}": twin for n, twin in enumerate(options.twins or (), start=1)}
    wanted = [options.segment_by] if np.isscalar(options.segment_by) else options.segment_by
    wanted = [] if wanted is None else list(wanted)
    contenders, found = [], []
    for label, fitted in {"A": model_a, "B": model_b, **twins}.items():
        with naming(label):
            who, columns = _read(label, fitted, head, pool, wanted, options)
        contenders.append(who)
        found.append(columns)
    chosen = np.unique(np.concatenate([at[at >= 0] for at in found]))
    like = head.select(chosen)
    names = _feature_names(contenders, like)
    contenders = [
        who.aligned(inputs_at=np.where(at < 0, -1, np.searchsorted(chosen, at)))
        for who, at in zip(contenders, found, strict=True)
    ]
    by_position = [who for who in contenders[:2] if like.named and _takes_positions(who)]
    _check_order(by_position, contenders[:2])
    outputs = _check_tasks(contenders, like)
    _check_units(contenders, options)
    classes, contenders, guessed = _align_classes(contenders, outputs, options.classes)

    others = np.setdiff1d(pool, chosen).tolist()
    every_name = list(head.names)
    for at, name in zip(chosen, names, strict=True):
        every_name[at] = name
    named = list(dict.fromkeys(find_column(every_name, name, "segment_by") for name in wanted))
    others += [at for at in named if at not in chosen and at not in others]
    by_name = all(who.model.inputs.names is not None for who in contenders[:2])
    layout = Layout(
        features=chosen,
        like=like.take(np.arange(0)),
        salts=text_keys([_plain(name) for name in names] if by_name else range(len(names))),
        seed=int(options.seed),
        others=others,
        segment_by=[others.index(at) for at in named if at in others],
        targets=targets,
        id_at=id_at,
        classes=classes,
        outputs=outputs,
    )
    categories = like.categories.copy()
    for who in contenders:
        at = who.inputs_at[list(who.model.inputs.categories)]
        categories[at[at >= 0]] = True
    notes = []
    if by_position:
        models = " and ".join(f"model {who.label}" for who in by_position)
        taken = listing(names[at] for at in by_position[0].inputs_at)
        notes = [f"Having no column names, {models} took these by position: {taken}."]
    notes += [
        f"Model {label} knows its classes only by number. They were read as the other model's "
        f"labels in sorted order: {listing(sorted(classes or ()))}."
        for label in guessed
    ]
    segment_by = tuple(every_name[at] for at in named)
    return Lineup(tuple(contenders), names, categories, segment_by, layout, guessed, tuple(notes))


def choose_method(lineup: Lineup, method: str) -> tuple[str, str, Mask]:
    """The method, the reason for it, and the features that switch at the midpoint for all."""
    reason = "It was asked for."
    if method == "auto":
        method, reason = "ig", "Both models have an Integrated Gradients route."
        for who in lineup.contenders:
            with naming(who.label):
                obstacle = who.model.why_no_ig
            if obstacle:
                method = "shapley"
                reason = f"Model {who.label} has no Integrated Gradients route. {obstacle}"
                break
    switches = lineup.categories.copy()
    for who in lineup.pair:
        if method == "ig" and who.model.why_no_ig is None:
            at = who.inputs_at[who.model.translation.encoding.switches]
            switches[at[at >= 0]] = True
    return method, reason, switches


def _read(
    label: str, fitted: Any, head: Table, pool: Index, segment_by: Sequence[Any], options: Options
) -> tuple[Contender, Index]:
    """A model, and the column of each of its inputs; -1 for one that it never reads.

    A model without names takes the columns of `pool`, or failing that those not in `segment_by`.
    """
    sample = head.select(pool)
    read = ReadOptions(options.probability_floor, options.output_kind, options.fallback, sample)
    who = Contender(label, fitted, read)
    try:
        inputs = who.model.inputs
        if inputs.names is None or not sample.named:
            return who, pool[inputs.locate(sample)]
    except InputError:
        fewer = pool[[name not in segment_by for name in sample.names]]
        if len(fewer) in (0, len(pool)):
            raise
        return _read(label, fitted, head, fewer, (), options)
    found = inputs.locate(head)
    found[list(inputs.unread)] = -1
    return who, found


def _feature_names(contenders: Sequence[Contender], like: Table) -> tuple[str, ...]:
    known = {who.model.inputs.names for who in contenders} - {None}
    if like.named or not known:
        return like.names
    if len(known) > 1:
        raise InputError(
            "The models name their columns differently or in another order, and the table has no "
            "column names, so one of them would read the wrong columns. Pass a data frame."
        )
    return known.pop() or ()


def _takes_positions(who: Contender) -> bool:
    """A plain function is handed the frame, and so may go by names that it does not declare."""
    inputs = who.model.inputs
    is_network = hasattr(who.fitted, "forward") or hasattr(who.fitted, "layers")
    return inputs.names is None and (inputs.count is not None or is_network)


def _check_order(by_position: Sequence[Contender], pair: Sequence[Contender]) -> None:
    """The table's order is in doubt if the other model was trained on its columns in another."""
    for who, other in product(by_position, pair):
        ours, theirs = who.inputs_at.tolist(), other.inputs_at.tolist()
        if ours != theirs and ours == sorted(theirs):
            raise InputError(
                f"Model {who.label} has no column names, and the table's columns are not in the "
                f"order of model {other.label}'s: {listing(other.model.inputs.names or ())}. Put "
                f"them in that order if model {who.label} was trained so too. Otherwise pass it "
                "with names, as in a pipeline or a function that picks its columns."
            )


def _plain(name: str) -> str:
    """Without the differences that a library or a file's header may bring to a name."""
    return "_".join(name.casefold().split())


def _check_tasks(contenders: Sequence[Contender], rows: Table) -> int:
    """The number of outputs, which all must share."""
    outputs = []
    for who in contenders:
        with naming(who.label):
            outputs.append(who.scores(rows).shape[1])
    first = contenders[0].model
    for who, count in zip(contenders, outputs, strict=True):
        model = who.model
        if (model.task == "regression") != (first.task == "regression"):
            raise InputError(
                f"Model A is a {first.task} model and model {who.label} a {model.task} one, so "
                "their scores answer different questions. Compare two models of the same task. "
                + _ONE_LOGIT
            )
        if count != outputs[0] and model.task != "regression":
            raise _class_mismatch(_classes(contenders[0], outputs[0]), who, _classes(who, count))
        if count != outputs[0]:
            raise InputError(
                f"Model A predicts {outputs[0]} outputs and model {who.label} {count}. "
                "Compare two models of the same targets."
            )
    return outputs[0]


def _check_units(contenders: Sequence[Contender], options: Options) -> None:
    def units(who: Contender) -> str:
        model = who.model
        return f"{model.family} margins" if model.scale == "margin" else _UNITS[model.scale]

    a, b, *twins = contenders
    if units(a) != units(b) and options.units is None:
        raise InputError(
            f"Model A's scores are {units(a)} and model B's are {units(b)}, so their attributions "
            'cannot be subtracted. Pass units="standardized" (--units standardized) to compare '
            "them in standard deviations of each score."
        )
    for twin in twins:
        if units(twin) != units(a):
            raise InputError(
                f"Model A's scores are {units(a)} but those of {twin.label} are {units(twin)}. "
                "A twin must be a retrain of A that differs only by seed or resample."
            )
    if options.threshold is None:
        return
    for who in contenders:
        model = who.model
        if model.task != "binary":
            advice = f" {_ONE_LOGIT}" * (model.task == "regression")
            raise InputError(f"threshold is for binary models, not for {model.task} ones.{advice}")
        if model.scale == "margin" and model.predict_probabilities is None:
            raise InputError(
                f"threshold is a probability, and model {who.label} gives only margins. "
                "Calibrate it, or leave threshold out to use each model's own decisions."
            )


def _align_classes(
    contenders: list[Contender], outputs: int, coding: Sequence[Any] | None
) -> tuple[tuple[Any, ...] | None, list[Contender], tuple[str, ...]]:
    if contenders[0].model.task == "regression":
        if coding is not None:
            raise InputError(f"classes is for classifiers, and these are regressions. {_ONE_LOGIT}")
        return None, contenders, ()
    if coding is not None and not len(set(coding)) == len(coding) == max(2, outputs):
        raise InputError(
            f"classes={coding!r} must name each of the {max(2, outputs)} classes once."
        )
    lead = next((who for who in contenders[:2] if not _counts_only(who, outputs)), contenders[0])
    classes = _classes(lead, outputs, coding)
    aligned, guessed = [], []
    for who in contenders:
        own = _classes(who, outputs, coding)
        order = _positions(classes, own)
        if order is None and coding is None and _counts_only(who, outputs):
            order = _positions(classes, tuple(sorted(classes)))
            guessed.append(who.label)
        if order is None:
            raise _class_mismatch(classes, who, own, lead.label)
        is_same = np.array_equal(order, np.arange(len(order)))
        aligned.append(who if is_same else who.aligned(class_order=order))
    return classes, aligned, tuple(guessed)


def _classes(who: Contender, outputs: int, coding: Sequence[Any] | None = None) -> tuple[Any, ...]:
    numbers = tuple(range(max(2, outputs)))
    labels: Sequence[Any] = who.model.classes or numbers
    if coding is not None and labels == numbers:
        labels = coding
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)


def _counts_only(who: Contender, outputs: int) -> bool:
    """Whether the library could not have kept the labels that the model was trained on."""
    keeps_labels = hasattr(who.fitted, "classes_") and "XGB" not in who.model.name
    return not keeps_labels and _classes(who, outputs) == tuple(range(max(2, outputs)))


def _positions(classes: tuple[Any, ...], own: tuple[Any, ...]) -> Index | None:
    try:
        order = class_positions(np.fromiter(classes, dtype=object), own, len(classes))
    except InputError:
        return None
    return order if len(set(order.tolist())) == len(own) else None


def _class_mismatch(
    classes: Sequence[Any], who: Contender, own: Sequence[Any], first: str = "A"
) -> InputError:
    unshared = sorted({*classes} ^ {*own}, key=str)
    return InputError(
        f"Model {first}'s classes are {listing(classes)} but model {who.label}'s are "
        f"{listing(own)}, so their scores cannot be matched: only one has {listing(unshared)}. "
        "Train both on the same labels, or if one was trained on codes, pass classes= (--class) "
        "with the labels that 0, 1, ... stand for."
    )


def baseline_layout(lineup: Lineup, head: Table) -> Layout:
    """The layout that finds the features in a baseline table."""
    layout, names = lineup.layout, lineup.features
    has_names = layout.like.named or names != layout.like.names
    if head.named and has_names:
        found = Inputs(names=names).locate(head, "The baseline")
    else:
        a, b = (who.inputs_at for who in lineup.pair)
        if not np.array_equal(a, b) or len(head.columns) != len(a):
            raise InputError(
                f"The baseline has {len(head.columns)} columns, which can only be matched by "
                f"position, but the models take {len(a)} and {len(b)}, or not in the same order. "
                "Pass exactly the models' columns, or pass data frames with column names."
            )
        found = np.zeros(len(names), dtype=np.intp)
        found[a[a >= 0]] = np.flatnonzero(a >= 0)
    return replace(layout, features=found, others=(), segment_by=(), targets=(), id_at=None)
