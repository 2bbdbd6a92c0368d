import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from matplotlib.image import imread
from typer.testing import CliRunner

from oplearn import OplearnError, foundations
from oplearn.cli.lesson import lesson
from oplearn.foundations.lessons import LESSONS

COURSE = Path(__file__).parents[2] / "docs" / "course.md"
TEXT = COURSE.read_text(encoding="utf-8")
PICTURES = re.findall(r"\]\(images/course/(.+?)\)", TEXT)

# What the course tells its reader to expect.
FINDINGS = {
    "regression": [r"Closed form: +y = 2.9661 x \+ 4.3294", r"descent: y = 2.9661 x \+ 4.3294"],
    "descent": [r"η = 0.195: .* steps\n", "η = 0.21: .* diverged"],
    "perceptron": ["no mistake in pass", "XOR: converged_ is False"],
    "gates": ["14 of the 16", "0110 and 1001", r"gives \[0 1 1 0\]"],
    "backpropagation": ["agree to .e-(09|1.)", "sigmoid: .*e-0[67]", "Network .*: (9[89]|100)"],
    "functions": [r"0.003: width 2\d+, error 0.00[0-2]", r"width +16, error 0.00"],
    "operators": [r"unseen functions is 0\.[0-5]\d%"],
    "architectures": ["Convolution +5 +5 +yes +no", "Attention +3 +24 +yes +yes"],
    "fourier": [r"F⁻¹ R F v +0.0%", r"differ by (.e-1[4-9]|0e\+00)"],
    "residuals": [
        r"plain .*e\+06.* of (1.0e\+00|9..e-01)",
        r"preconditioned .* of .*e-(0[5-9]|1.)",
    ],
}


def run(*arguments):
    app = typer.Typer()
    app.command()(lesson)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_finds_what_the_course_says_and_draws_its_pictures(name, tmp_path):
    printed = run(name, "--out", tmp_path / "new")
    for finding in FINDINGS[name]:
        assert re.search(finding, printed)
    saved = sorted((tmp_path / "new").iterdir())
    assert saved
    assert [path.name for path in saved] == sorted(p for p in PICTURES if p.startswith(name))
    for path in saved:
        assert f"Saved {path}" in printed
        assert imread(path).shape == imread(COURSE.parent / "images/course" / path.name).shape


def test_without_a_name_the_lessons_are_listed():
    assert [line.split()[0] for line in run().splitlines()] == list(FINDINGS)


def test_a_misspelt_lesson_and_a_bad_folder_are_refused(tmp_path):
    with pytest.raises(OplearnError, match="Did you mean 'gates'"):
        run("gate", "--out", tmp_path / "new")
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(OplearnError, match="Cannot write"):
        run("gates", "--out", tmp_path / "file")


def test_the_courses_code_prints_what_its_comments_say(capsys):
    code = "\n".join(re.findall(r"```python\n(.*?)```", TEXT, flags=re.DOTALL))
    exec(code, {})
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, flags=re.MULTILINE)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised


def test_the_course_names_everything_public():
    assert [name for name in foundations.__all__ if f"`{name}" not in TEXT] == []


def test_importing_foundations_needs_only_numpy():
    code = "import sys, oplearn.foundations.lessons; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {"torch", "matplotlib", "scipy", "sklearn"} & set(loaded)
