"""What the user says about a file, where the rules need help."""

import attrs


@attrs.frozen
class Layout:
    """The reading options. The defaults suit an ordinary file.

    Attributes:
        encoding: Of a text file, by any name that Python knows.
        sheet: The name of a worksheet.
        header: The first and the last line of the header, counted from 1.
        no_header: Every row is a person, and the columns are called 1, 2 and so on.
        footer: How many rows at the end are not people. With 0, no row is taken for a total.
        decimal: The decimal mark, "." or ",".
        na: Texts that stand for an empty cell.
    """

    encoding: str | None = None
    sheet: str | None = None
    header: tuple[int, int] | None = None
    no_header: bool = False
    footer: int | None = None
    decimal: str | None = None
    na: tuple[str, ...] = ()


ORDINARY = Layout()
