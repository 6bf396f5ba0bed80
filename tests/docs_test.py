import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from absl.flags import FlagValues

from drivetrain.jobs._commands import cli
from tests import import_graph

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_APART = "README.md", "tutorial.md"


def examples(page):
    """Each Python block, with the `output` block that follows it, if any."""
    pattern = r"(?ms)^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name not in TESTED_APART],
    ids=lambda page: page.name,
)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": f"docs_{page.stem}"}
    for code, shown in examples(page):
        exec(compile(code, str(page), "exec"), names)
        printed = capsys.readouterr().out
        assert not shown or printed == shown


def test_the_readme_trains_loads_and_acts_in_five_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _ = examples(ROOT / "README.md")[0]
    assert len([line for line in code.splitlines() if line]) == 5
    names = {}
    exec(code, names)
    assert names["action"] in (0, 1)
    assert names["run"].result["best_eval_mean_return"] > 200  # A random policy gets 22.


def test_the_readmes_other_examples_print_what_they_say(capsys):
    for code, _ in examples(ROOT / "README.md")[1:]:
        exec(code, {})
    average, mask = capsys.readouterr().out.splitlines()
    assert 9 < float(average.removeprefix("average return:")) < 60
    assert mask == "mask: (4, 50)"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def api_rows():
    """The module, whether it may load TensorFlow, and the names, from each row of the API page."""
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| `([\w.]+)`( †)? \| (.*?) \|", text)
    return [
        (f"drivetrain.{name}", bool(mark), names.split("`")[1::2]) for name, mark, names in rows
    ]


def public_modules():
    """Each module without an underscore in its path, and its `__all__` if it has one."""
    found = {}
    for name, file in import_graph.modules(ROOT).items():
        if "._" not in name and name.count(".") and name != "drivetrain.configs":
            assigned = [x for x in ast.parse(file.read_bytes()).body if isinstance(x, ast.Assign)]
            lists = [x.value for x in assigned if getattr(x.targets[0], "id", "") == "__all__"]
            found[name] = file, sorted(ast.literal_eval(lists[0])) if lists else None
    return found


def test_the_api_page_lists_every_public_module_with_its_all():
    listed = {module: sorted(names) for module, _, names in api_rows()}
    declared = {}
    for name, (file, names) in public_modules().items():
        if file.stem == "__init__" and names is None:
            continue
        if name.count(".") < 3:  # Deeper ones are imported from their package.
            declared[name] = names
    assert listed == declared


def test_the_api_page_says_what_loads_tensorflow():
    # TF-Agents has to be imported before TensorFlow, so its module leads those that load it.
    rows = sorted(api_rows(), key=lambda row: (row[1], "tf_agents" not in row[0]))
    script = "import sys\n" + "".join(
        f"from {module} import {', '.join(names)}\n"
        f"assert ('tensorflow' in sys.modules) == {loads}, {module!r}\n"
        for module, loads, names in rows
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_command_page_lists_every_command_and_flag():
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    for name, command in cli.COMMANDS.items():
        flags = FlagValues()
        command.define_flags(flags)
        row = re.search(rf"(?m)^\| `{name}\b.*\|(.*)\|$", page)
        assert set(re.findall(r"--(\w+)", row[1])) == set(flags), name
