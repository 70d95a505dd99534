"""One call from a table to its answers."""

import inspect
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import documents_options, take
from modeling_hidec.core.automation import SUGGESTIONS
from modeling_hidec.core.known import KnownTable
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.rule_table import RuleTable
from modeling_hidec.data.known import read_index, row_entries
from modeling_hidec.data.options import LimitColumns, TextOptions
from modeling_hidec.data.rule_files import read_rules
from modeling_hidec.data.tables import Source, open_table, sources_in
from modeling_hidec.manifest.parts import is_export
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import explaining_full_disk, replacing
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.output.checks import check_holds_no_review, check_source_fits, is_standard_input
from modeling_hidec.tasks.output.formats import WORKBOOK, Format
from modeling_hidec.tasks.output.into import Into
from modeling_hidec.tasks.output.results import Contents
from modeling_hidec.tasks.predict.destination import Destination
from modeling_hidec.tasks.predict.fallback import Fallback
from modeling_hidec.tasks.predict.job import Job, Window, windows_of
from modeling_hidec.tasks.predict.like_cases import embed_examples
from modeling_hidec.tasks.predict.options import BatchOptions, FallbackOptions, SimilarOptions
from modeling_hidec.tasks.predict.resuming import Journals, Processes, launched
from modeling_hidec.tasks.predict.rows import RowReader
from modeling_hidec.tasks.predict.summary import Summary, check_summary


@documents_options(BatchOptions, OpenOptions, FallbackOptions, SimilarOptions, LimitColumns, TextOptions)
def predict(
    model: Model,
    data: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    known: Source | None = None,
    rules: Source | RuleTable | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Classify a table as `hidec predict` does. It also takes the keywords of the model's `predict`.

    Args:
        model: A loaded model, the folder of a checkpoint or of an ONNX export, or a Hub id.
        data: A file, a Hub data set's name, a `Dataset`, a DataFrame, or a list of texts or rows.
        output: A .jsonl, .csv, .tsv, .xlsx or .parquet file to stream the rows to. Nothing is then kept in memory.
        known: A table of texts and labels, or a filled sheet. In this run, these texts get these labels.
        rules: A table that fixes or narrows a row's label by its other columns, or a concordance.

    Returns:
        Without an `output`, what each line of JSON would hold. With one, an empty list.
    """
    lines: list[dict[str, Any]] = []
    options |= {"known": known, "rules": rules}
    predict_table(model, Destination(data, output), options, quiet, collected=None if output else lines)
    return lines


def predict_table(
    given_model: Model,
    destination: Destination,
    options: dict[str, Any],
    quiet: bool,
    collected: list[dict[str, Any]] | None = None,
) -> Format:
    """Write each row's answers to the destination's output, or else to `collected`, or else to standard output.

    Args:
        given_model: A saved one is opened last, so that a bad file is reported without waiting for torch.
        options: Those of `predict`.
    """
    reading = take(TextOptions, options)
    limits = take(LimitColumns, options)
    opening = take(OpenOptions, options)
    similar = take(SimilarOptions, options)
    second = take(FallbackOptions, options)
    batch = take(BatchOptions, options)
    known = options.pop("known", None)
    rules = options.get("rules")
    source, output = destination.source, destination.output
    if unknown := options.keys() - inspect.signature(Predictor.predict).parameters.keys():
        raise HidecError(f"There is no option {min(unknown)!r}.")
    if batch.into and (options.get("top_k") or options.get("explain") or similar.similar):
        raise HidecError("--into writes only the answer. Leave out --top-k, --explain and --similar.")
    with ExitStack() as stack:
        processes = stack.enter_context(launched())
        if processes.total > 1 and (not destination.is_file or is_standard_input(source)):
            raise HidecError("Several processes need a file to read, and a file as --output.")
        if destination.suffix == WORKBOOK:
            check_source_fits(source, reading)
        table = stack.enter_context(open_table(source, reading, "test"))
        others = [own for given in (similar.examples, known, rules) if given is not None for own in sources_in(given)]
        destination.check(table, reading, *others, batch.against)
        check_summary(batch.summary, output, source, *others)
        journals = stack.enter_context(Journals(output, processes.rank)) if output and destination.is_file else None

        if processes.device and isinstance(given_model, str | os.PathLike) and not is_export(given_model):
            opening = replace(opening, device=opening.device or processes.device)
        model = open_model(given_model, opening.device, opening.revision)
        progress = Progress(quiet or processes.rank > 0)
        names = model.taxonomy.in_language(options.get("language"))
        into = Into(table, batch.into, names) if batch.into else None
        reader = RowReader(model, table, reading, limits, options.get("explain", False), [into.column] if into else [])
        if len(table.columns) > 1:
            progress.say(f"{table.name}: texts from {', '.join(map(repr, reader.columns))}.")
        if not model.is_calibrated:
            progress.say("The scores are only a rough guide, since no labelled rows have checked this model.")
        if rules is not None and not isinstance(rules, RuleTable):
            sample = [cells for _, cells in table.sample]
            options["rules"] = read_rules(rules, model.taxonomy, sample, exact_codes=limits.exact_codes)
        if known is not None:
            index = read_index(known, model.taxonomy, reader.columns, progress)
            options["known"] = KnownTable.of(row_entries([index], progress))
        fallback = None
        if second.fallback is not None:
            slow = open_model(second.fallback, opening.device)
            fallback = Fallback.of(model, slow, second.fallback_below, options)
            progress.say(f"Rows with a confidence below {fallback.below:g} go to the fallback.")
        summary = Summary(model, options, batch)

        automates = options.get("automate") is not None
        is_sheet = (destination.suffix == WORKBOOK or automates) and not (destination.is_typed or into)
        options["suggest"] = is_sheet
        # A wrong option is reported before any work, and so are columns of limits under a promise.
        model.assess([{"text": "", "block": []}] if reader.limit_columns else [], **options)
        contents = Contents(
            taxonomy=names,
            single_path=model.config.decides_one_path,
            text_columns=reader.columns,
            calibrated=model.is_calibrated and (fallback is None or fallback.slow.is_calibrated),
            explanations=options.get("explain", False),
            decisions=automates,
            has_fallback=fallback is not None,
            has_rules=rules is not None,
            has_one_answer=model.config.decides_one_path and (automates or not options.get("top_k")),
            suggestions=(options.get("top_k") or SUGGESTIONS) if is_sheet else 0,
            like_cases=similar.similar or 0,
        )
        form = destination.format(table, reading, contents, into)
        examples = None
        if similar.examples is not None:
            examples = embed_examples(model, similar.examples, similar.examples_label_column, reader.columns, progress)
        job = Job(model, fallback, reader, options, form, into, examples, contents.like_cases)

        prints_to_terminal = not output and collected is None and sys.stdout.isatty()  # A bar would garble that.
        windows = windows_of(table, into, Progress(progress.quiet or prints_to_terminal))
        answered = stack.enter_context(closing(job.answer(windows)))
        results = _counted(((counts, part) for _, counts, part in answered), summary.counts)
        if journals is not None:
            with explaining_full_disk(journals.output):
                digests = _fill_journal(job, windows, journals, processes, progress, resumes=model is not given_model)
                processes.wait()
                if processes.rank == 0:
                    texts = _counted(journals.gather(digests, processes.total), summary.counts)
                    _save(form, texts, journals, destination.is_in_place)
                processes.wait()
        elif output:  # A pipe or a device, which cannot be resumed.
            form.save(map(form.text, results), Path(output))
        elif collected is not None:
            collected += [form.line(result) for part in results for result in part]
        else:
            for text in map(form.text, results):
                print(text, end="", flush=True)
    if processes.rank == 0:
        summary.finish(progress)
    return form


def _counted(parts: Iterable[tuple[dict[str, int], Any]], counts: Counter[str]) -> Iterator[Any]:
    for own, part in parts:
        counts.update(own)
        yield part


def _fill_journal(
    job: Job, windows: Iterator[Window], journals: Journals, processes: Processes, progress: Progress, resumes: bool
) -> list[str]:
    """The processes answer the windows in turn, each into its journal. Returns all windows' digests.

    Args:
        resumes: False for a model in memory, which may differ from its files and so from an earlier run's.
    """
    digests: dict[int, str] = {}
    resumed_rows = 0

    def unanswered() -> Iterator[Window]:
        nonlocal resumed_rows
        for number, window in enumerate(windows):
            digest = digests[window.first_row] = job.digest(window)
            if number % processes.total != processes.rank:
                continue
            if resumes and digest in journals.own:
                resumed_rows += len(window.records)
            else:
                yield window

    with closing(job.answer(unanswered())) as answered:
        for window, counts, results in answered:
            journals.own.add(digests[window.first_row], (counts, job.format.text(results)))
    if resumed_rows:
        progress.say(f"Resumed: {resumed_rows:,} rows were already answered.")
    return list(digests.values())


def _save(form: Format, texts: Iterator[str], journals: Journals, is_in_place: bool) -> None:
    with replacing(journals.output) as draft:
        form.save(texts, draft)
        if not is_in_place:
            check_holds_no_review(journals.output)  # Somebody may have begun on it meanwhile.
    journals.clear()
