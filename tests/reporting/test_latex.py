import shutil
import string
import subprocess

import pytest

from pcwt.reporting.latex import render_latex_table


def build_results(name):
    row = {"method": name, "n": 16, "snr_db": -5.0, "settings": {}, "lost": 0.25}
    row |= {"cd": 0.00125, "cd_ci95": 0.0005, "d1_db": 30.0, "d2_db": 31.0}
    return {
        "data": {"clouds": 4, "folder": "a\n\\bye"},
        "channel": {"description": "AWGN"},
        "rows": [row],
        "rotate": False,
        "up": "z",
        "seed": 0,
    }


def test_the_table_has_one_row_per_trial_and_names_stay_text():
    results = build_results("[a_b] & \\input{x} 5%\n$^")
    assert render_latex_table(results).decode().splitlines()[2:] == [
        r"% 4 clouds from a \textbackslash{}bye, z up; AWGN; seed 0",
        r"\begin{tabular}{llrrrrrr}",
        r"\toprule",
        r"Method & Effort & n & SNR (dB) & CD x 1000 & D1 (dB) & D2 (dB) & Lost \\",
        r"\midrule",
        r"{[}a\_b] \& \textbackslash{}input\{x\} 5\% \$\textasciicircum{} & - & $16$ & $-5$ & "
        r"$1.25 \pm 0.50$ & $30.00$ & $31.00$ & $25.0\%$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_greek_letters_become_math_and_ligatures_are_broken():
    table = render_latex_table(build_results("β=0 --up !`")).decode()
    assert "\n$\\beta$=0 -{}-up !\\textasciigrave{} & " in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="requires pdflatex")
def test_the_table_compiles_with_any_punctuation_in_a_name(tmp_path):
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("requires booktabs")
    name = f"*[{string.punctuation} é βγδεζηθλμξπτφχψω ΓΔΘΛΞΠΣΦΨΩ"
    (tmp_path / "results.tex").write_bytes(render_latex_table(build_results(name)))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}"
        r"\begin{document}\input{results.tex}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout.decode(errors="replace")
