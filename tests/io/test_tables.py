"""A CSV of scalars beside the fields."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oplearn import OplearnError
from oplearn.data.dataset import locate
from oplearn.io.load import load


@pytest.fixture
def flux(write, write_runs):
    """Load the column `flux` of a table that lies among the runs 1, 2 and 10."""
    write_runs([1, 2, 10])

    def flux(text):
        write("runs/table.csv", text)
        return load("runs", inputs=["k", "flux"], outputs="head").inputs["flux"].tolist()

    return flux


@pytest.mark.parametrize(
    "text",
    [
        "run,flux\n10,1e3\n1,-0.5\n2,2.25\n",
        "Run ID,flux\n010,1e3\n001,-0.5\n002,2.25\n007,failed\n",
        "flux,result\n1e3,run10.npz\n-0.5,run1.npz\n2.25,run2.npz\n",
        "flux,path\n1e3,C:\\runs\\RUN10.npz\n-0.5,runs/run1.npz\n2.25,run2\n",
        ",case,flux\n0,sim_10,1e3\n1,sim_1,-0.5\n2,sim_2,2.25\n",
        "index,run,flux\n1,10,1e3\n2,1,-0.5\n3,2,2.25\n",
        "\ufeffrun;flux\r\n10;1000\r\n1;-0,5\r\n2;2,25\r\n;\r\n",
        "run\tflux\n10\t1000\n1\t−0.5\n2\t2.25\n",
        'Pumping tests,,\n\n"run", "flux [m/s]",\n10, 1000,\n1, -.5,\n2, +2.25,\nTotal,1001.75,\n',
        'run,flux\n10,"1,000.0"\n1,-0.5\n2,2.25\n',
        "run;flux\n10;1\xa0000\n1;-0,5\n2;2,25\n",
        'run,flux,cost\n10,"1,000","1,234,567"\n1,-0.5,1\n2,2.250,2\n',
        "run;flux;cost\n10;1.000;1.234,5\n1;-0,5;1\n2;2,250;2\n",
        "# run,flux\n1.0e+01,1e3\n1.0e+00,-0.5\n2.0e+00,2.25\n",
    ],
)
def test_rows_are_matched_to_runs(flux, text):
    assert flux(text) == [-0.5, 2.25, 1000]


@pytest.mark.parametrize("text", ["flux\n5\n6\n7\n", ",flux\n0,5\n1,6\n2,7\n"])
def test_rows_without_names_are_refused(flux, text):
    with pytest.raises(OplearnError, match="No column of runs/table.csv names the runs"):
        flux(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run,flux\n1,5\n2,6\n3,7\n", "has no row for runs/run10.npz"),
        ("run,flux\n1,5\n2,6\n2,6\n10,7\n", "line 4 .* names the same run as line 3"),
        ("flux\n5\n6\n", "has 2 rows, but there are 3 samples"),
        ("run,flux\n1,5\n2,6 m\n10,7\n", "'6 m' in column 'flux', line 3 .* not a plain number"),
        ('run,flux\n1,5.5\n2,"1,234"\n10,7\n', "'1,234' .* line 3 .* is ambiguous"),
        ("run;flux\n1;5,5\n2;1.234\n10;7\n", "'1.234' .* line 3 .* is ambiguous"),
        ("run,flux\n1,5\n2,6,5\n10,7\n", "Line 3 .* has 3 values, but the header on line 1 has 2"),
        ("run,flux,flux\n1,5,5\n2,6,6\n10,7,7\n", "a different name for each column"),
        ("1,5\n2,6\n10,7\n", "needs a header"),
        ("", "needs a header"),
    ],
)
def test_tables_that_cannot_be_trusted(flux, text, message):
    with pytest.raises(OplearnError, match=message):
        flux(text)


def test_a_table_beside_a_stack(write, random):
    write("u.npy", random(3, 9))
    write("p.csv", "sample,speed (m/s),wall\n3,30,true\n1,10,FALSE\n2,,true\n")
    data = load(["u.npy", "p.csv"], inputs=["speed", "wall"], outputs="u")
    assert_array_equal(data.inputs["speed"], [10, np.nan, 30])
    assert_array_equal(data.inputs["wall"], [0, 1, 1])
    assert data.fields["speed"].unit == "m/s"
    assert locate(data, "speed", 1) == "sample 1 (line 4 of p.csv)"
    write("p.csv", "id,speed\n30,1\n10,2\n20,3\n")
    with pytest.raises(OplearnError, match="'id' of p.csv is not in order"):
        load(["u.npy", "p.csv"], inputs="speed", outputs="u")


def test_tables_alone_are_matched_to_one_another(write):
    source = [
        write("in.csv", "case,a\nwet,1\ndry,2\n"),
        write("out.csv", "case,u\ndry,20\nwet,10\n"),
    ]
    data = load(source)
    assert (data.inputs["a"].tolist(), data.outputs["u"].tolist()) == ([1, 2], [10, 20])


@pytest.mark.parametrize("date", ["2024-03-01", "1/3/2024", "01.03.2024", "1-Mar-24", "12:30:05"])
def test_a_column_of_dates_is_text(write, date):
    assert list(load(write("a.csv", f"date,a,u\n{date},1,5\n{date},2,6\n")).inputs) == ["a"]


def test_a_summary_row_is_not_a_sample(write):
    with pytest.raises(OplearnError, match="'Total' .* line 4 .* summary"):
        load(write("a.csv", "run,a,u\n1,1,5\n2,2,6\nTotal,3,11\n"))


def test_another_encoding_is_named(write):
    Path("a.csv").write_text("a,u\n1,2\n", encoding="utf-16")
    with pytest.raises(OplearnError, match="a.csv is not UTF-8"):
        load("a.csv")
