"""The README and the page on Python, checked against the product."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import pcwt


@pytest.fixture
def readme(repository, cli):
    """Gives the README's blocks in one language. The current directory holds the examples."""
    shutil.copytree(repository / "examples", "examples")
    text = (repository / "README.md").read_text("utf-8")
    return lambda language: re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_readme_commands_run(readme, cli, chair_file):
    """All but those that install pcwt, which .ci/run covers."""
    Path("modelnet40").mkdir()
    shutil.copy(chair_file, "modelnet40")
    commands = [shlex.split(line) for line in re.split(r"&&|\n", "".join(readme("sh")))]
    outputs = {}
    for command, *options in (words[1:] for words in commands if words[:1] == ["pcwt"]):
        seed = ["--seed", "0"] if command in ("channel", "simulate") else []
        result = cli([command, *options, *seed])
        assert result.exit_code == 0, result.stderr
        outputs[command] = result.stdout
    assert set(outputs) == {"simulate", "encode", "channel", "decode", "bench"}
    assert pcwt.compare(chair_file, "out.ply").cd < 8e-3
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert outputs["bench"].count("default") == 6


def test_the_readme_code_runs(readme):
    (code,) = readme("python")
    exec(code, names := {})
    assert names["scores"].cd < 3e-3


def test_the_page_on_python_lists_the_exported_names_and_their_parameters(repository):
    page = (repository / "docs" / "python.md").read_text("utf-8")
    names = " ".join(re.findall(r"^\| (.*?) \|", page.partition("\n## ")[0], re.MULTILINE))
    assert set(re.findall(r"`(\w+)[(`]", names)) == set(pcwt.__all__)
    assert all(callable(getattr(pcwt, name)) for name in pcwt.__all__)
    for name, arguments in re.findall(r"`(\w+)\((.*?)\)`", names):
        parameters = inspect.signature(getattr(pcwt, name)).parameters
        assert set(re.findall(r"(?:^|, )(\w+)", arguments)) <= set(parameters), name


def test_links_lead_to_files_and_headings_that_exist(repository):
    pages = [*repository.glob("*.md"), *repository.glob("docs/*.md")]
    for page in [*pages, repository / "models" / "README.md"]:
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
        for name, anchor in links:
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"
