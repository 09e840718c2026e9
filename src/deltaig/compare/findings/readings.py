"""What the metrics say when they are read in pairs."""

from collections.abc import Iterator

from deltaig.compare.findings.case import Case, Ranked, Tier
from deltaig.compare.verdict_records import Finding
from deltaig.text import number, percent

HIGH_BAC, LOW_BAC = 0.6, 0.3
# DCE without the shift, as a fraction of the mean change in score.
HIGH_DCE, LOW_DCE = 0.5, 0.1
# ΔL1 as a fraction of A's own mean ‖φ‖₁.
HIGH_DELTA_L1 = 0.5
LOW_OVERLAP = 0.7
HIGH_JSD = 0.1


def readings(case: Case) -> Iterator[Ranked]:
    metrics = case.summary.metrics
    bac, residual, overlap = metrics["bac"], metrics["dce_residual"], metrics["rank_overlap"]
    change = case.change

    def reading(code: str, text: str, *keys: str) -> Ranked:
        numbers = {key: metrics[key] for key in keys}
        return Ranked(Finding(code=code, severity="info", text=text, numbers=numbers), Tier.READING)

    if bac is not None and residual is not None and change:
        figures = f"BAC is {bac:.2f}, and {case.scored(residual)} of the mean change of "
        figures += f"{number(change)} is left unexplained."
        if residual <= 1e-4 * change:
            figures = f"BAC is {bac:.2f}, and the parts add up."
        if bac >= HIGH_BAC and residual <= LOW_DCE * change:
            text = "The change in explanation follows the change in behaviour and accounts for it"
            yield reading("change_explained", f"{text}: {figures}", "bac", "dce_residual")
        if bac < LOW_BAC and residual >= HIGH_DCE * change:
            text = "The change in explanation neither follows the change in behaviour nor accounts"
            yield reading("change_unexplained", f"{text} for it: {figures}", "bac", "dce_residual")
    if overlap is None or overlap >= LOW_OVERLAP:
        return
    shared = f"the two models' top features in a row overlap by only {percent(overlap)}."
    size = sum(line.importance_a for line in case.summary.features)
    if case.metric("delta_l1") >= HIGH_DELTA_L1 * size:
        text = (
            f"A large change, to other features: ΔL1 is {case.scored(case.metric('delta_l1'))} "
            f"beside A's own {number(size)}, and {shared}"
        )
        yield reading("large_change", text, "delta_l1", "rank_overlap")
    if case.metric("jsd") >= HIGH_JSD:
        text = f"Importance has been redistributed: JSD is {case.metric('jsd'):.2f} nats, and "
        yield reading("importance_redistributed", text + shared, "jsd", "rank_overlap")
