"""The question that a command's options put."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from miner.common.text import some
from miner.errors import BadSetting
from miner.options import Options
from miner.question import Choice, Question, choose_view
from miner.view import View
from worker.cli.jobs.reading import FILE_HELP, ReadOptions
from worker.cli.options import Argument
from worker.cli.options.groups import OptionGroup
from worker.cli.output.display import Display, Output
from worker.cli.output.progress import progress
from worker.cli.terminal import say
from worker.protocol.reading import joined
from worker.settings import Connection, Topics

# The worker has read and counted its orders by its own settings. The last three also serve `--labels`.
_FOR_FILES = {option.name for own in (ReadOptions, Options) for option in OptionGroup(own).options()}
_FOR_FILES -= {"window", "level", "timezone", "encoding", "delimiter", "item_column"}

FilesOrWorker = Annotated[
    tuple[str, ...],
    Argument(
        metavar="[FILE...]", help=FILE_HELP + " Default: ask the worker.", needed_by=frozenset(_FOR_FILES)
    ),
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
    question = Question.about(one_view(choice, views), is_whole=bool(views[0].name))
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

    if output.form == "spmf":
        raise BadSetting("format", "is spmf, which holds only patterns; give csv, jsonl, json, xlsx or html")
    inputs = [*files, reading.pricing.catalog, reading.pricing.profits]
    labels = display.read_labels(reading.columns)
    with results(output, display, labels, inputs) as written:
        if files:
            from worker.cli.jobs.mining import Mining

            mining = Mining.of_question(question, views, options, reading, labels)
            for tags, result in mining.answer(files, question):
                written.write(result, tags)
        else:
            from worker.ask.client import ask

            with progress("Waiting for the worker"):
                parts = ask(connection, topics, question)
            written.write_message(joined(parts), is_answer=True)
