"""Runs the Python and shell samples of the README and docs/. tests/docs does the same for C++.

A page's blocks run in order, in one namespace and one empty folder:

- `python`: a comment after a `print` is its output. A block with `>>>` is a doctest. One whose
  first line is `# NAME.py` is written to that file, for later commands to run.
- `sh`: must succeed. One that installs or builds, by `SETS_UP`, is not run.
- `console`: the lines after each `$ command` are its output.
"""

import ast
import doctest
import inspect
import pathlib
import re
import shlex
import subprocess
import sys
import types

import pytest

import nestbuf

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SETS_UP = re.compile(r"^(\./dev|pip|sudo|meson|g\+\+) ", re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


def blocks_of(page):
    """The language, the code and the number of lines before it."""
    text = page.read_text()
    return [(m[1], m[2], text.count("\n", 0, m.start(2))) for m in BLOCK.finditer(text)]


def samples_of(page):
    return [
        (language, code, skipped)
        for language, code, skipped in blocks_of(page)
        if language in ("python", "console") or (language == "sh" and not SETS_UP.search(code))
    ]


def run_python(page, code, skipped, namespace):
    if code.startswith(">>>"):
        test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), skipped)
        test.globs = namespace
        assert not doctest.DocTestRunner(verbose=False).run(test, clear_globs=False).failed
        return
    code = "\n" * skipped + code
    promised = {
        number: found[1]
        for number, line in enumerate(code.splitlines(), 1)
        if (found := re.search(r"\bprint\(.*\)  # (.*)", line))
    }
    printed = {}

    def record(*values):
        printed[inspect.currentframe().f_back.f_lineno] = " ".join(map(str, values))

    namespace["print"] = record
    exec(compile(code, page, "exec"), namespace)
    del namespace["print"]
    assert {number: printed.get(number) for number in promised} == promised


def run_shell(code):
    commands = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
    commands += 'nestbuf() { python -m nestbuf "$@"; }\n'
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["bash", "-ec", commands + code], timeout=300, **output)


def run_page(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    module = types.ModuleType("sample")
    monkeypatch.setitem(sys.modules, "sample", module)
    for language, code, skipped in samples_of(page):
        place = f"{page.name}:{skipped}"
        if language == "python" and (script := re.match(r"# (\w+\.py)\n", code)):
            pathlib.Path(script[1]).write_text(code)
        elif language == "python":
            run_python(page, code, skipped, vars(module))
        elif language == "sh":
            result = run_shell(code)
            assert result.returncode == 0, f"{place}: {result.stdout}"
        else:
            for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                assert run_shell(command).stdout == output, place


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("page", [p for p in PAGES if samples_of(p)], ids=name_of)
def test_samples_run(page, tmp_path, monkeypatch, request):
    schemes = {s for _, code, _ in samples_of(page) for s in re.findall(r"(\w+)://", code)}
    assert schemes <= {"s3"}, "a sample may reach only the tests' own server"
    if schemes:
        request.getfixturevalue("s3")
    run_page(page, tmp_path, monkeypatch)


def test_no_sample_escapes_by_its_label():
    for page in PAGES:
        for language, code, skipped in blocks_of(page):
            place = f"{page.name}:{skipped}"
            assert language in ("python", "sh", "console", "cpp", "text", ""), place
            assert language == "console" or not code.startswith("$ "), place


@pytest.mark.parametrize(
    "block",
    [
        "python\nprint(1 + 1)  # 3",
        "python\nif False:\n    print(1)  # 1",
        "python\n>>> 1 + 1\n3",
        "sh\nfalse\ntrue",
        "console\n$ echo 2\n3",
        "python\n# two.py\nprint(2)\n```\n```console\n$ python two.py\n3",
    ],
)
def test_a_wrong_sample_fails(block, tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(page, tmp_path, monkeypatch)


def test_the_api_reference_lists_every_public_name():
    text = "".join(page.read_text() for page in PAGES if page.parent.name == "api")
    listed = re.findall(r"^- `nestbuf\.(\w+)`$", text, re.MULTILINE)
    assert sorted([*listed, "__version__"]) == sorted(nestbuf.__all__)


def test_the_stub_has_the_docstrings_of_the_extension():
    """The site and editors read the stub, and `help` reads the extension."""
    stub = ast.parse((ROOT / "python/nestbuf/_core.pyi").read_text())
    public = [(nestbuf, node) for node in stub.body if getattr(node, "name", "") in nestbuf.__all__]
    for owner, node in public:
        compiled = getattr(owner, node.name)
        if getattr(nestbuf._core, node.name, compiled) is compiled:
            assert inspect.getdoc(compiled).endswith(ast.get_docstring(node)), node.name
            public += [(compiled, item) for item in node.body if isinstance(item, ast.FunctionDef)]
