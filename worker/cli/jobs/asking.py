"""The question that a command's options put."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from miner.common.text import some
from miner.errors import BadInput
from miner.options import Options
from miner.query import Unmatched
from miner.question import Choice, Question, choose_view
from miner.view import View
from worker.cli.jobs.reading import FILE_HELP, ReadOptions
from worker.cli.options import Argument
from worker.cli.options.groups import OptionGroup
from worker.cli.output.display import Display, Output
from worker.cli.output.progress import progress
from worker.cli.terminal import say
from worker.option import flag
from worker.protocol.reading import Message, joined
from worker.settings import Connection, Topics

# The worker has read and counted its orders by its own settings. The last three also serve `--labels`.
FOR_FILES = frozenset(option.name for own in (ReadOptions, Options) for option in OptionGroup(own).options())
FOR_FILES -= {"window", "level", "timezone", "encoding", "delimiter", "item_column"}

FilesOrWorker = Annotated[
    tuple[str, ...],
    Argument(metavar="[FILE...]", help=FILE_HELP + " Default: ask the worker.", needed_by=FOR_FILES),
]


def one_view(choice: Choice, views: Sequence[View]) -> View:
    """For a command that takes one of the config file's views. Without any, it has the name of --view."""
    if not views[0].name:
        return replace(views[0], name=choice.view or "")
    view = choose_view(choice, {view.name: view for view in views})
    if len(views) > 1:
        say(f"Using the view {view.name}; --view picks among {some([view.name for view in views])}.")
    return view


def question_of(choice: Choice, views: Sequence[View], **rest: Any) -> Question:
    """It holds all that the options and the config file say of the view."""
    view = one_view(choice, views)
    view.require_stream(choice.stream)
    question = Question.about(view, is_whole=bool(views[0].name))
    return replace(question, stream=choice.stream, total=question.total or choice.total, **rest)


def write_answers(
    question: Question,
    files: Sequence[str],
    views: Sequence[View],
    options: Options,
    reading: ReadOptions,
    topics: Topics,
    connection: Connection,
    output: Output,
    display: Display,
) -> None:
    """Put a question about a bundle or for rules to the files or, without any, to the running worker."""
    from worker.cli.output.results import results

    inputs = [*files, reading.pricing.catalog, reading.pricing.profits]
    labels = display.read_labels(reading.columns)
    with results(output, display, labels, inputs) as written:
        if files:
            from worker.cli.jobs.mining import Mining

            mining = Mining.of_question(question, views, options, reading, labels)
            for tags, result in mining.answer(files, question):
                written.write(result, tags)
        else:
            written.write_message(ask_worker(connection, topics, question, labels), is_answer=True)


def ask_worker(
    connection: Connection,
    topics: Topics,
    question: Question,
    labels: Mapping[str, str],
    rows: int | None = None,
) -> Message:
    """A term that the worker does not know, but `labels` do, is asked again as the items that have it."""
    from worker.ask.client import ask

    with progress("Waiting for the worker"):
        answer = joined(ask(connection, topics, question, rows))
        by_codes = question
        for one in (Unmatched(**fields) for fields in answer.get("unmatched", ())):
            items = [item for item, label in labels.items() if label == one.text]
            if items and not one.is_column:
                by_codes = _with_items(by_codes, one.filter, one.text, items)
        return answer if by_codes == question else joined(ask(connection, topics, by_codes, rows))


def _with_items(question: Question, name: str, label: str, items: list[str]) -> Question:
    """With these items in place of the label, where the question's own setting of that name has it."""
    wants = question.wants
    terms = getattr(wants, name, None) or question.query.get(name, ())
    if label not in terms:
        return question
    if len(items) > 1 and name in ("include", "item"):
        raise BadInput(f"{flag(name)} is {label!r}, which --labels gives to {some(items)}; give one of them")
    changed: dict[str, Any] = {name: sorted({*terms, *items} - {label})}
    if wants and hasattr(wants, name):
        return replace(question, wants=replace(wants, **changed))
    return replace(question, query={**question.query, **changed})
