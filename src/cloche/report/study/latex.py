"""A formatted table as LaTeX source, for the package booktabs."""

from cloche.report.study.view import FormattedTable

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After a row's end, these would be its arguments.
    | dict.fromkeys("\r\n", " ")
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "°": r"\textdegree{}",
        "²": r"\textsuperscript{2}",
        "–": "--",
    }
)


def render_table(table: FormattedTable, caption: str) -> str:
    alignment = "".join("l" if index in table.label_columns else "r" for index in range(len(table.headers)))
    header, *rows = (
        " & ".join(cell.translate(_ESCAPES) for cell in row) + r" \\" for row in (table.headers, *table.rows)
    )
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption.translate(_ESCAPES)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
