"""The table of results as a LaTeX `tabular` in booktabs style."""

import re
from itertools import groupby

from pcwt.files.signature import format_signature, sign_content
from pcwt.reporting import table
from pcwt.reporting.results import Results

LATEX_SIGNATURE_KIND = "bench-table"
# pdfLaTeX rejects Greek letters in text, and a label such as "β=0" is common.
_GREEK_COMMANDS = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta",  # noqa: RUF001
    "η": "eta", "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu",  # noqa: RUF001
    "ξ": "xi", "π": "pi", "ρ": "rho", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "varphi",  # noqa: RUF001
    "χ": "chi", "ψ": "psi", "ω": "omega", "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta",
    "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma", "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega",
}  # fmt: skip
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{letter: f"$\\{command}$" for letter, command in _GREEK_COMMANDS.items()},
    "\\": r"\textbackslash{}",
    "`": r"\textasciigrave{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After \\ or a rule, these would be parsed as an optional argument or a star.
    "[": "{[}",
    "*": "{*}",
}


def escape_latex(text: str) -> str:
    """`text` with no special characters or ligatures. Control characters become spaces."""
    escaped = "".join(_ESCAPES.get(c, c) if c.isprintable() else " " for c in text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)


def render_latex_table(results: Results) -> bytes:
    """A signed file with one row for each trial, and a rule between methods."""
    headers = table.format_headers(results)
    text_count = table.TEXT_COLUMN_COUNT
    lines = [
        f"% {format_signature(LATEX_SIGNATURE_KIND)}",
        r"% Written by pcwt bench. Requires \usepackage{booktabs}.",
        f"% {escape_latex(table.format_title(results))}",
        rf"\begin{{tabular}}{{{'l' * text_count}{'r' * (len(headers) - text_count)}}}",
        r"\toprule",
        " & ".join(map(escape_latex, headers)) + r" \\",
    ]
    for _, rows in groupby(table.format_rows(results), lambda row: row[0]):
        lines.append(r"\midrule")
        for row in rows:
            cells = [*map(escape_latex, row[:text_count]), *map(_format_number, row[text_count:])]
            lines.append(" & ".join(cells) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}", ""]
    return sign_content("\n".join(lines).encode())


def _format_number(cell: str) -> str:
    if cell == table.EMPTY_CELL:
        return "--"
    return "$" + escape_latex(cell).replace("+/-", r"\pm") + "$"
