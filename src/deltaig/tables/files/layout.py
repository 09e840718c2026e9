"""Decide which of a file's columns are read, under which names, and in which roles."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from deltaig.errors import InputError, listing, repeated
from deltaig.tables.files.formats.sheet import Sheet
from deltaig.tables.files.headers import Header, Spelling, Wanted, tidy


class ModelColumns(Protocol):
    """What a model expects of a table; a model's `inputs` are this."""

    @property
    def names(self) -> tuple[str, ...] | None: ...
    @property
    def count(self) -> int | None: ...
    @property
    def categories(self) -> Mapping[int, tuple[Any, ...] | None]: ...
    @property
    def numeric(self) -> Collection[int]: ...
    @property
    def unread(self) -> Collection[int]: ...
    @property
    def spelling(self) -> Spelling: ...


@dataclass(frozen=True)
class Schema:
    """The columns to take from a file.

    classes: the labels that the target may have; None in regression.
    extras: further columns to keep, though no model may read them.
    """

    models: Sequence[ModelColumns]
    targets: Sequence[str] = ()
    classes: Sequence[Any] | None = None
    id_column: str | None = None
    extras: Sequence[str] = ()

    @property
    def given(self) -> list[str]:
        """The columns that the user named."""
        return [*self.targets, *([self.id_column] if self.id_column else []), *self.extras]

    @property
    def wanted(self) -> Wanted:
        names = [name for model in self.models for name in _read_names(model).values()]
        width = max((model.count or 1 for model in self.models if not model.names), default=1)
        return Wanted(tuple(dict.fromkeys([*names, *self.given])), width)


@dataclass
class Slot:
    """One column of the table: its place in the file, and what the models say of it.

    names: each model's name for it, with the way that its library respells names.
    labels: the training labels, from each model that has it as a category.
    """

    position: int
    names: list[tuple[str, Spelling]] = field(default_factory=list)
    labels: list[tuple[Any, ...] | None] = field(default_factory=list)
    numeric: bool = False
    is_feature: bool = False

    def note(self, model: ModelColumns, at: int) -> None:
        self.is_feature = True
        if model.names:
            self.names.append((model.names[at], model.spelling))
        if at in model.categories:
            self.labels.append(model.categories[at])
        else:
            self.numeric |= at in model.numeric

    def name(self, heading: str) -> str:
        """The name by which every model finds the column: the file's own, if that will do."""
        for offer in (heading, tidy(heading), *(name for name, _ in self.names)):
            if all(name in (offer, spelling(offer)) for name, spelling in self.names):
                return offer
        return self.names[0][0]


def lay_out(sheet: Sheet, schema: Schema) -> tuple[dict[str, Slot], dict[str, str]]:
    """The table's columns, the models' own first, and its name for each that the user named."""
    taken = [name for model in schema.models for name in model.names or ()]
    header = Header(sheet.header, sheet.name, [*taken, *schema.given])
    slots: dict[int, Slot] = {}

    def slot_at(position: int) -> Slot:
        return slots.setdefault(position, Slot(position))

    orders = []
    for model in (model for model in schema.models if model.names):
        names = _read_names(model)
        found = header.require(list(names.values()), "which a model needs", model.spelling)
        orders.append(list(found.values()))
        for at, name in names.items():
            slot_at(found[name]).note(model, at)
    places = header.require(schema.given, "which an option names")
    if nameless := [model for model in schema.models if not model.names]:
        features = _by_position(sheet, schema, places, orders)
        for model in nameless:
            for at, position in enumerate(features):
                slot_at(position).note(model, at)
        slots = {position: slots[position] for position in [*features, *slots]}

    named = {position: slot.name(sheet.header[position]) for position, slot in slots.items()}
    for name, position in places.items():
        named[position] = named[position] if slot_at(position).is_feature else name
    if copies := repeated(named.values()):
        raise InputError(
            f"{sheet.name} has more than one column named {listing(copies)}. "
            "Rename or drop the copies."
        )
    given = {name: named[position] for name, position in places.items()}
    return {named[position]: slot for position, slot in slots.items()}, given


def _read_names(model: ModelColumns) -> dict[int, str]:
    return {at: name for at, name in enumerate(model.names or ()) if at not in model.unread}


def _by_position(
    sheet: Sheet, schema: Schema, places: Mapping[str, int], orders: list[list[int]]
) -> list[int]:
    """The columns for models without names: all that have no other role, in the file's order."""
    aside = {places[name] for name in schema.given if name not in schema.extras} | sheet.unnamed
    features = [at for at in range(len(sheet.header)) if at not in aside]
    counts = {model.count for model in schema.models if not model.names} - {None}
    if counts and counts != {len(features)}:
        unsegmented = [at for at in features if at not in places.values()]
        features = unsegmented if counts == {len(unsegmented)} else features
    shown = listing(sheet.header[at] for at in features)
    if counts and counts != {len(features)}:
        raise InputError(
            f"A model was fitted without column names, so it takes {' or '.join(map(str, counts))} "
            f"columns by position, but {sheet.name} has {len(features)}: {shown}. Name any label "
            "with `target` and any ID with `id_column`, and leave only the model's columns "
            "beside them, in training order."
        )
    if any(set(order) == set(features) and order != features for order in orders):
        raise InputError(
            f"One model was fitted without column names, and {sheet.name} has the columns in "
            "another order than the other model does, so it is unclear which order is meant. "
            "Put the file's columns in training order."
        )
    return features
