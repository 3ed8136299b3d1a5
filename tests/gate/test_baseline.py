import csv
import io
import re
from unicodedata import normalize

import pytest
from support.results import auto, point, row, skipped, tier, write_run

from harness.errors import UsageError
from harness.gate import accept, compare, load_baseline

RESULTS = [
    point(row(tiers=[tier(), auto()]), row(against="eager"), case="größe", inputs_digest="1234e56789"),
    point(row(rel_rms=0.02), case="=sum", seed=3, repeatable=False),
    skipped(case="big"),
]


@pytest.fixture
def baseline(tmp_path):
    accept(write_run(tmp_path / "run", RESULTS), tmp_path / "new/baseline.csv")
    return tmp_path / "new/baseline.csv"


def resaved(text, cell=str, row=list, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(row(map(cell, cells)) for cells in csv.reader(io.StringIO(text)))
    return out.getvalue()


def decimal_comma(cell):
    return cell.replace(".", ",").upper() if re.fullmatch(r"\d\.\d+e-\d+", cell) else cell


SPREADSHEETS = {
    "semicolons and decimal commas": lambda text: resaved(text, decimal_comma, delimiter=";").encode(
        "cp1252"
    ),
    "quoted, with a BOM": lambda text: resaved(text, decimal_comma, quoting=csv.QUOTE_ALL).encode(
        "utf-8-sig"
    ),
    "tabs in UTF-16": lambda text: resaved(text, delimiter="\t").encode("utf-16"),
    "UTF-16 without a BOM": lambda text: resaved(text, delimiter=";").encode("utf-16-le"),
    "bars": lambda text: resaved(text, delimiter="|").encode(),
    "a title that names columns": lambda text: f"By id and format, l'été\n{text}".encode("cp1252"),
    "a comma in an added column": lambda text: resaved(
        text, row=lambda cells: [*cells, "notes, if any"], delimiter=";"
    ).encode(),
    "padded": lambda text: resaved(text, lambda cell: f" {cell} ").encode(),
    "columns moved and added": lambda text: resaved(text, row=lambda cells: ["note", *cells][::-1]).encode(),
    "title and blank rows": lambda text: f"sep=,\nOur baseline,,\n\n{text},,,\n".encode(),
    "plain decimals": lambda text: text.replace("1.70e-03", "0.0017").replace(",3,", ",3.0,").encode(),
    "header in capitals": lambda text: text.replace("rel_rms", "Rel RMS").replace("id,", "ID,", 1).encode(),
}


@pytest.mark.parametrize("name", SPREADSHEETS)
def test_a_baseline_resaved_by_a_spreadsheet_reads_the_same(baseline, name):
    expected = load_baseline(baseline)
    baseline.write_bytes(SPREADSHEETS[name](baseline.read_text(encoding="utf-8")))
    assert load_baseline(baseline) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.70e-03", "small", r"csv:5: rel_rms is 'small'"),
        ("1.70e-03", "1,70e-03", r"csv:5: 18 cells under 17 columns"),
        (",skip,", ",skipped,", r"csv:3: status is 'skipped'; expected one of"),
        ("auto &", "auto and", r"csv:5: tiers is"),
        (",,2\n", ",,3\n", r"csv:2: format 3 is newer"),
        (",0,,,2\n", ",few,,,2\n", r"csv:2: nonfinite is 'few'"),
        (",0,,,2\n", ",0,approximates much,,2\n", r"csv:2: waivers is"),
        (",cpu,0,,,2\nbig", "\nbig", r"csv:2: .* cut short"),
        ("big[", "<<<<<<< HEAD\nbig[", r"csv:3: a merge conflict"),
        (",eager,", ",host,", r"csv:5: a second, different line"),
        ("big[", "Total,6,,,,,,,,,,,,4\nbig[", r"csv:3: id is 'Total'.*totals"),
        ("id,", "name,", r"not a baseline"),
    ],
)
def test_a_damaged_baseline_is_refused_with_its_line_and_never_overwritten(
    baseline, tmp_path, old, new, message
):
    damaged = baseline.read_bytes().replace(old.encode(), new.encode(), 1)
    baseline.write_bytes(damaged)
    with pytest.raises(UsageError, match=message):
        accept(tmp_path / "run", baseline)
    assert baseline.read_bytes() == damaged


def test_the_file_does_not_depend_on_the_order_of_results_and_holds_no_formula(baseline, tmp_path):
    accept(write_run(tmp_path / "run", RESULTS[::-1]), tmp_path / "reversed.csv")
    assert (tmp_path / "reversed.csv").read_bytes() == baseline.read_bytes()
    assert b"\n'=sum[" in baseline.read_bytes()
    assert compare(tmp_path / "run", baseline).unchanged == 3


def test_accept_rewrites_only_the_lines_that_really_changed(tmp_path):
    def accepted(out, gradient):
        result = point(row(rel_rms=out), row(tensor="grad.x", rel_rms=gradient))
        accept(write_run(tmp_path / "run", [result]), tmp_path / "baseline.csv")
        return set((tmp_path / "baseline.csv").read_text().splitlines())

    before = accepted(1.7e-3, 1.7e-3)
    assert accepted(1.9e-3, 1.5e-3) == before
    (changed,) = accepted(1.9e-3, 9e-3) - before
    assert ",grad.x,host,pass,9.00e-03," in changed


@pytest.mark.parametrize(("written", "edited"), [("NFC", "NFD"), ("NFD", "NFD"), ("NFD", "NFC")])
def test_an_accent_matches_however_it_is_composed(tmp_path, written, edited):
    run, path = write_run(tmp_path / "run", [point(case=normalize(written, "été"))]), tmp_path / "cpu.csv"
    accept(run, path)
    path.write_text(normalize(edited, path.read_text(encoding="utf-8")), encoding="utf-8")
    assert compare(run, path).unchanged == 1


def test_an_emptied_baseline_cannot_hold_the_gate_open(baseline):
    baseline.write_bytes(baseline.read_bytes().splitlines()[0])
    with pytest.raises(UsageError, match="no points"):
        load_baseline(baseline)


def test_a_run_that_compared_nothing_is_not_accepted(tmp_path):
    with pytest.raises(UsageError, match="compared nothing"):
        accept(write_run(tmp_path / "run", [skipped()]), tmp_path / "baseline.csv")
