"""What was compared and how, as a list of facts."""

from deltaig.compare.records import ModelInfo
from deltaig.compare.summary import Summary
from deltaig.report.contents.overview import Statement, score_in_words
from deltaig.text import count, number, shorten, units

_METHODS = {"ig": "Integrated Gradients", "shapley": "Shapley values", "occlusion": "Occlusion"}


def method_in_words(summary: Summary) -> str:
    source = summary.provenance
    return (
        f"{_METHODS.get(source.method, source.method)}, {'exact' if source.exact else 'estimated'}"
    )


def facts(summary: Summary) -> list[Statement]:
    """A fact's `detail` is its hash, if it has one."""
    source, counts = summary.provenance, summary.counts
    reference = source.reference
    data = [count(counts.rows, "row"), f"{counts.labelled:,} labelled"]
    data = [shorten(source.data_file, 200), *data] if source.data_file else data
    data += [f"target “{shorten(source.target)}”"] if source.target else []
    samples = (f"{part.replace('_', ' ')} {rows:,}" for part, rows in source.samples.items())
    floor, threshold = source.probability_floor, source.threshold
    listed = [
        _model("Model A", source.model_a),
        _model("Model B", source.model_b),
        Statement("Data", ", ".join(data), detail=source.data_hash),
        Statement("Method", f"{method_in_words(summary)}. {source.method_reason}"),
        Statement("Units", _capital(score_in_words(summary))),
        Statement(
            "Reference",
            f"{_capital(reference.description.rstrip('.'))} "
            f"(effective size {reference.effective_size:,.1f})",
        ),
        Statement("Probability floor", "None" if floor is None else f"{floor:g}"),
        Statement("Decisions", _decisions(source.task, threshold)),
        Statement("Twins", f"{source.twins:,}" if source.twins else "None"),
        Statement("Sampled rows", _capital(", ".join(samples))),
        Statement("Seed", str(source.seed)),
        Statement("Versions", ", ".join(" ".join(pair) for pair in source.versions.items())),
        Statement("Created", source.created),
    ]
    return [fact for fact in listed if fact.text]


def _model(label: str, model: ModelInfo) -> Statement:
    parts = [shorten(model.file, 200)] if model.file else []
    parts += [shorten(model.name, 200), f"scores in {units(model.scale)}"]
    parts += [f"divided by {number(model.spread)}"] if model.spread != 1 else []
    parts += [] if model.hash else ["no hash"]
    return Statement(label, ", ".join(parts), detail=model.hash or "")


def _decisions(task: str, threshold: float | None) -> str:
    if task == "regression":
        return ""
    return "Each model's own" if threshold is None else f"At a probability of {threshold:g}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
