"""What Model.report() gives."""

from ._qrt import Node


def plain(text: str) -> str:
    """Names may come from a file, and must not drive the terminal."""
    return text if text.isprintable() else repr(text)


class Report(list[Node]):
    """A model's nodes, worst first. `summary` has a line for each output."""

    def __init__(self, summary: list[str]) -> None:
        self.summary = summary

    def __str__(self) -> str:
        rows = [("SNR, dB", "dtype", "op", "name", "why")]
        for node in self:
            ratio = "" if node.snr_db is None else f"{node.snr_db:.1f}"
            rows.append((ratio, node.dtype, node.op, plain(node.name), plain(node.note)))
        widths = [max(len(row[column]) for row in rows) for column in range(4)]
        line = "{:>{}}  {:{}}  {:{}}  {:{}}  {}"
        table = (
            line.format(
                ratio, widths[0], dtype, widths[1], op, widths[2], name, widths[3], why
            ).rstrip()
            for ratio, dtype, op, name, why in rows
        )
        return "\n".join([*map(plain, self.summary), "", *table])

    __repr__ = __str__
