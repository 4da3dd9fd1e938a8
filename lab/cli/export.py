"""Write a transcript as a table, with a row for each message or report."""

from ...transcripts import Transcript
from ...transcripts.export import TABLE_SUFFIXES, export
from ._files import check_outputs
from ._output import counted, say
from ._parser import Parser
from ._progress import progress
from ._report import caveat_lines


def main(arguments: list[str]) -> int:
    parser = Parser("export", "FILE.dnt OUT [--force]", __doc__)
    parser.add_argument("file", metavar="FILE.dnt")
    parser.add_argument("out", metavar="OUT", help="A name that ends in .parquet, .csv or .jsonl.")
    parser.flag("--force", "Replace OUT if it exists.")
    options = parser.read(arguments)
    check_outputs(
        {"OUT": (options.out, TABLE_SUFFIXES)}, inputs=[options.file], force=options.force
    )
    with progress("Exporting"):
        transcript = Transcript.open(options.file)
        rows = export(transcript, options.out)
    say(f"Wrote {counted(rows, 'row')} to {options.out}.", *caveat_lines(transcript))
    return 0
