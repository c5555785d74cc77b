"""The options of the commands that read a file of orders."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.settings import Columns
from miner.query import Filters
from miner.view import View
from worker.cli.output.progress import progress
from worker.cli.terminal import show_notes
from worker.errors import Failure, RegistryDown

if TYPE_CHECKING:
    from miner.batch import Batch
    from miner.formats.input_file import InputFile
    from miner.formats.messages.parsing import Registry
    from miner.formats.rules.plan import ReadReport

FILE_HELP = "CSV, Parquet, xlsx, JSON or SPMF, or a gzip, zip or folder of them; - is standard input."


def _open_registry(url: str) -> "Registry":
    from worker.decoding.decoder import registry_reader  # which loads Kafka's client

    return registry_reader(url)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    columns: Columns = field(default=Columns())
    pricing: Pricing = field(default=Pricing())
    layout: Layout = field(default=Layout())

    @property
    def names_streams(self) -> bool:
        return bool(self.columns.stream_column or self.layout.stream_field)

    @property
    def interprets(self) -> bool:
        """Whether any option says how a message is to be understood."""
        return self.names_streams or self != ReadOptions(columns=self.columns)

    def read_for(
        self,
        files: Sequence["str | InputFile"],
        decimals: int,
        views: Sequence[View],
        report: "ReadReport | None" = None,
        for_topic: bool = False,
        filters: Sequence[Filters] = (),
        offers_columns: bool = False,
    ) -> "Batch":
        """With the times and the columns that these views and further filters need."""
        from miner.formats.files.read import read_all, read_settings

        timed = any(isinstance(view.window, timedelta) or view.query.period for view in views)
        levels = [view.level or "" for view in views]
        show_notes()
        with progress(
            "Reading " + ", ".join(file if isinstance(file, str) else file.name for file in files[:3])
        ):
            request = read_settings(self.columns, self.pricing, self.layout, decimals, timed, levels)
            filters = [*filters, *(view.query for view in views)]
            request = replace(request, filters=filters, offers_columns=offers_columns)
            request = replace(request, for_topic=for_topic, open_registry=_open_registry)
            try:
                return read_all(list(files), request, report)
            except RegistryDown as error:
                raise Failure(str(error)) from None

    def options(self) -> dict[str, Any]:
        """Those that were given. A registry's address is left out, since it may hold a password."""
        defaults = Columns(), Pricing(), Layout(layout=self.layout.layout, lines=self.layout.lines)
        given = {"layout": self.layout.layout, "lines": self.layout.lines}
        groups: list[Any] = [self.columns, self.pricing, self.layout]
        for own, default in zip(groups, defaults, strict=True):
            for name in (setting.name for setting in fields(own) if setting.name != "schema_registry"):
                value = getattr(own, name)
                is_path = name.endswith("_field") and value is not None
                if is_given(value) if is_path else str(value) != str(getattr(default, name)):
                    given[name] = value
        return {name: value for name, value in given.items() if value not in (None, False)}
