"""One `Encoding` from the user's columns, through a pipeline's steps, to the final model's form."""

from dataclasses import dataclass

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.errors import UnsupportedModelError
from deltaig.models.encoding import Encoding
from deltaig.models.forms.trees import Trees
from deltaig.models.model import Model, Translation
from deltaig.models.sklearn.pipelines.flow import Flow
from deltaig.models.sklearn.pipelines.front import Front
from deltaig.models.sklearn.pipelines.monotone import Warp
from deltaig.tables.convert import as_table
from deltaig.tables.table import Table


def compose(front: Front, final: Model) -> Translation:
    flow = front.flow
    if flow is None:
        raise UnsupportedModelError(front.obstacle)
    inner, form = final.translation
    if flow.width != len(inner.switches):
        raise UnsupportedModelError(
            f"The pipeline's steps appear to give {flow.width} features, but {final.name} takes "
            f"{len(inner.switches)}."
        )
    sources = np.array([feature.source for feature in flow.features], dtype=np.intp)
    switches = np.zeros(front.inputs.count or 0, dtype=bool)
    switches[sources[[feature.switches for feature in flow.features]]] = True
    if flow.mixing is None:
        switches[sources[inner.switches]] = True
        joined = _Joined(front, flow, final, sources, switches)
        rounds = any(feature.warps for feature in flow.features)
        parts = joined.apply, joined.gaps, joined.pull_back, rounds
        return Translation(Encoding(sources[inner.sources], switches, *parts), form)
    # Gradients pass only through a final model that takes its input as it is.
    if isinstance(form, Trees) or inner.apply is not Table.numbers:
        raise UnsupportedModelError(
            f"The pipeline step {flow.mixing.step} mixes columns in front of {final.name}, whose "
            "score cannot then be credited to the original columns. Name that step in "
            "attribute_after to credit its outputs."
        )

    from deltaig.models.forms.mixing import prepend

    encoding = Encoding(sources, switches, lambda table: front.intake.run(flow.encode, table))
    return Translation(encoding, prepend(flow.mixing.stages, form))


@dataclass(frozen=True, eq=False)
class _Joined:
    """Column-wise steps and the final model's own encoding. `sources` is for the steps' outputs."""

    front: Front
    flow: Flow
    final: Model
    sources: Index
    switches: Mask

    def apply(self, table: Table) -> Floats:
        return self.final.translation.encoding.apply(self._transformed(table))

    def gaps(self, table: Table) -> Mask:
        gaps = np.isnan(table.values)
        for at, marker in self.front.survey.markers:
            gaps[:, at] |= np.isin(table.values[:, at], [marker, float(np.float32(marker))])
        # The final model has markers of its own, such as a sparse matrix's zeros.
        inner = self.final.translation.encoding.gaps(self._transformed(table))
        for at in np.flatnonzero(inner.any(axis=0) & ~self.switches[self.sources]).tolist():
            gaps[:, self.sources[at]] |= inner[:, at]
        return gaps

    def pull_back(self, features: Index, cuts: Floats, table: Table) -> Floats:
        inner, row = self.final.translation.encoding, table.take([0])
        cuts = inner.pull_back(features, cuts, self._transformed(row))
        outputs, cuts, repeats = _distinct(inner.sources[features], cuts)
        chains = [feature.warps for feature in self.flow.features]
        # Each round undoes, for every feature, the last step that is not yet undone.
        for back in range(1, max(map(len, chains), default=0) + 1):
            positions: dict[Warp, Index] = {}
            for at, chain in enumerate(chains):
                if len(chain) >= back:
                    warp, position = chain[-back]
                    if warp not in positions:
                        positions[warp] = np.full(len(chains), -1)
                    positions[warp][at] = position
            for warp, lookup in positions.items():
                if (here := lookup[outputs] >= 0).any():
                    output = as_table(self.front.intake.run(warp.reach, row))
                    cuts[here] = warp.pull_back(lookup[outputs[here]], cuts[here], output)
        return cuts[repeats]

    def _transformed(self, table: Table) -> Table:
        transformed = as_table(self.front(table))
        positions = self.final.inputs.locate(transformed, "The pipeline's output")
        if not np.array_equal(positions, np.arange(len(self.sources))):
            raise UnsupportedModelError(
                f"{self.final.name} was fitted on other columns, or another order of them, than "
                'the steps in front of it give. Use method="shapley".'
            )
        return self.final.inputs.arrange(transformed, positions)


def _distinct(features: Index, cuts: Floats) -> tuple[Index, Floats, Index]:
    """The distinct pairs, and where each given pair is among them. Boosters repeat their cuts."""
    values, codes = np.unique(cuts, return_inverse=True)
    pairs, repeats = np.unique(features.astype(np.int64) * len(values) + codes, return_inverse=True)
    return pairs // len(values), values[pairs % len(values)], repeats
