import csv
import math
import shutil

import pytest
from support.results import auto, point, row, skipped, tier, write_run

from harness.gate import accept, compare
from harness.report import write_reports
from harness.report.page import details
from harness.report.terminal import render_text
from harness.results.changes import Change, Changes
from harness.results.files import CSV, HTML
from harness.results.records import Element, ErrorMap, Excerpt, Row

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = '</script><img src="x" onerror="document.title=1">'
LINES = "#lines tbody tr"


def mapped_row(status, bad_cell, index=(53, 9), **fields):
    cells = [[1e-3] * 16 for _ in range(16)]
    cells[13][2] = bad_cell
    result = row(status, rel_rms=0.3, **fields)
    result.stats.error_map = ErrorMap(rows=64, columns=64, cells=cells, cell_rows=4, cell_columns=4)
    result.stats.ulp_histogram = [4000, 95, 0, 0, 0, 0, 0, 1]
    result.stats.worst = [Element(index=index, got=math.nan, expected=0.25)]
    return result


SOUND = [point(row(rel_rms=size * 1e-5), case="sound", dims={"n": size}) for size in range(1, 121)]
UNROUNDED = row(against="unrounded", rel_rms=2.2e-16, tiers=[])
FAILING = point(row(against="eager"), mapped_row("fail", 9.0), UNROUNDED, row(tensor="grad.x"), case="tail")
CRASHING = point(Row(status="error", cause="exception", reason=MARKUP, detail=MARKUP), case=MARKUP)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("page")
    accept(write_run(root, [*SOUND, point(row(), UNROUNDED, case="tail")]), root / "baseline.csv")
    write_run(root, [*SOUND, FAILING, CRASHING, skipped(case="big")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(details, "_CELL_BUDGET", 100)  # which leaves the last batch 4 by 4 cells
        write_reports(root, compare(root, root / "baseline.csv"))
    return (root / HTML).as_uri()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context()


@pytest.fixture
def visit(context):
    """Every test also holds the page to no script error and no request beyond its own file."""
    page = context.new_page()
    errors, requests, visited = [], set(), set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))

    def visit(address):
        visited.add(address.partition("#")[0])
        page.goto(address)
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    page.close()
    assert (errors, requests) == ([], visited)


@pytest.fixture
def page(visit, report):
    return visit(report)


@pytest.fixture
def page_of(visit, tmp_path):
    def page_of(results, changes=None):
        write_reports(write_run(tmp_path, results), changes)
        return visit((tmp_path / HTML).as_uri())

    return page_of


def opened(page, text):
    page.locator(LINES, has_text=text).first.click()
    expect(page.locator("dialog")).to_be_visible()
    return page.locator("dialog")


def test_it_opens_on_the_verdict_the_device_the_failures_and_the_changes(page):
    expect(page.locator("h1")).to_have_text(["FAILED", "GATE TRIPPED"])
    expect(page.locator("#device")).to_contain_text("A CPU stood in for the GPU")
    expect(page.locator("#matrix tbody th")).to_have_text([MARKUP, "tail", "sound", "big"])
    expect(page.locator("#changes details", has_text="tail")).to_contain_text("1 broken")
    page.click("#changes summary >> text=tail")
    expect(page.locator("#changes details", has_text="tail")).to_contain_text("fail: too far off")
    assert page.locator(f"{LINES} td > .badge").all_inner_texts()[:3] == ["error", "fail", "pass"]


def test_filter_sort_search_and_page_survive_a_reload(page):
    page.click("#matrix th >> text=sound")
    expect(page.locator("#count")).to_have_text("1\N{EN DASH}100 of 120")
    assert page.locator("#chart .mark").count() > 20
    page.click("#lines th >> text=vs host")
    page.click("#next")
    page.reload()
    expect(page.locator(LINES)).to_have_count(20)
    expect(page.locator(LINES).first).to_contain_text("n=20]")
    page.fill("[name=q]", "N=11")
    page.reload()
    expect(page.locator(LINES)).to_have_count(11)
    page.select_option("[name=status]", "fail")
    expect(page.locator("#count")).to_have_text("Nothing matches")
    page.click("text=Clear")
    expect(page.locator("#count")).to_contain_text("of 124")


def test_a_tensor_shows_both_references_and_one_bad_cell_survives_pooling(page):
    page.locator(LINES).nth(1).click()
    page.reload()
    for text in (
        "vs eager",
        "vs host",
        "unrounded",
        "2.2e-16",
        "0% / 0.1%",
        "too far off",
        "[53, 9]",
        "4,000",
        FAILING.rerun,
    ):
        expect(page.locator("dialog")).to_contain_text(text)
    pixels = page.eval_on_selector("canvas", "c => [...c.getContext('2d').getImageData(0, 0, 4, 4).data]")
    assert [index for index, opacity in enumerate(pixels[3::4]) if opacity > 50] == [12]
    page.click("dialog .tabs >> text=grad.x")
    expect(page.locator("canvas")).to_have_count(0)
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "point=" not in url)


def test_markup_in_names_and_tracebacks_stays_text(page):
    page.locator(LINES).first.click()
    expect(page.locator("dialog pre")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_it_follows_the_system_theme_until_told_otherwise(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.click("#theme")
    assert background() == light


def changed(kind, *results, after="2e-02"):
    return [Change(kind, each.id, each.seed, "1e-03", after, "out", "host") for each in results]


@pytest.mark.parametrize(
    ("changes", "headlines"),
    [
        (Changes("b.csv", changed("worse", point()), compared=True), ["GATE TRIPPED"]),
        (Changes("b.csv"), ["NOTHING TO GATE"]),
        (Changes("b.csv", compared=True), ["PASSED", "GATE HELD"]),
    ],
)
def test_a_run_passes_only_if_its_gate_holds(page_of, changes, headlines):
    page = page_of([point()], changes)
    expect(page.locator("h1")).to_have_text(headlines)
    assert page.title().startswith(headlines[0].capitalize())


def test_changes_are_grouped_by_case_worst_first_and_the_last_can_be_reached(page_of):
    many = [point(case="many", dims={"n": size}) for size in range(250)]
    fresh, few, bad, lost = (point(case=name) for name in ("fresh", "few", "bad", "lost"))
    items = [*changed("new", fresh, bad), *changed("worse", few, *many), *changed("broken", bad)]
    items += changed("gone", lost, after="not in the run")
    page = page_of([fresh, few, *many, bad], Changes("my base.csv", items, compared=True))
    expect(page.locator("#changes summary b")).to_have_text(["bad", "many", "few", "lost", "fresh"])
    expect(page.locator("#changes li .badge")).to_have_text(["broken", "new"])

    group = page.locator("#changes details").nth(1)
    group.locator("summary").press("Enter")
    expect(group.locator("li").first).to_be_visible()
    while (more := group.locator("button")).is_visible():
        more.press("Enter")
    expect(group.locator("li")).to_have_count(250)
    group.locator("a").last.press("Enter")
    for text in (many[-1].id, "1e-03 \N{RIGHTWARDS ARROW} 2e-02", "--baseline 'my base.csv'"):
        expect(page.locator("dialog")).to_contain_text(text)
    page.go_back()
    expect(group.locator("a").last).to_be_focused()

    page.fill("[name=q]", "gone")
    expect(opened(page, lost.id)).to_contain_text("not in the run")


def test_the_heatmap_and_the_worst_elements_are_those_of_the_comparison_that_failed(page_of):
    host, eager = mapped_row("pass", 1e-3, (1, 1)), mapped_row("fail", 9.0, (2, 2), against="eager")
    eager.stats.error_map = eager.stats.ulp_histogram = None
    maths = mapped_row("fail", 7.0, (3, 3), against="unrounded", cause="maths")
    page = page_of([point(host, maths, case="formula"), point(eager, host, case="apart")])

    panel = opened(page, "formula")
    expect(panel.locator("figure:has(canvas)")).to_contain_text(["unrounded, vs float64; 64"])
    expect(panel.locator("figure:has(canvas)")).to_contain_text("7.0e+00")
    expect(panel.locator("section", has_text="Worst elements").locator("tbody th")).to_have_text(["[3, 3]"])
    page.go_back()
    panel = opened(page, "apart")
    expect(panel.locator("section", has_text="Worst elements").locator("tbody th")).to_have_text(["[2, 2]"])
    expect(panel).to_contain_text("No heatmap is kept vs eager")
    expect(panel.locator("canvas")).to_have_count(0)


def test_a_figure_is_rounded_once_and_reads_as_on_the_terminal(page_of, tmp_path):
    results = [point(row(rel_rms=1.7496e-3))]  # by way of 1.75e-3 it would become 1.8e-3
    page = page_of(results)
    assert " 1.7e-03 " in render_text(results)
    (stored,) = csv.DictReader((tmp_path / CSV).read_text().splitlines())
    assert float(stored["rel_rms"]) == 1.7496e-3
    expect(page.locator(f"{LINES} [data-title='vs host']")).to_have_text("1.7e-03")
    expect(opened(page, "norm").locator("tr", has_text="Relative RMS").locator("td")).to_have_text("1.7e-03")


CODE = Excerpt(
    first=40, blamed=41, lines=["    x = load()", f"    y = narrow(x)  # {MARKUP}", "        z = y"]
)
BLAMED = row("fail", cause="precision", source="kernels/norm.py:41", excerpt=CODE)
NO_FORM = Row(
    status="skip", tensor="out", against="unrounded", cause="no-unrounded-form", reason="reads bits"
)
LOOSE = row(cause="loose-tiers", reason="these tiers would accept all zeros")


def test_search_finds_whatever_the_page_shows(page_of):
    page = page_of(
        [
            point(row("fail", against="eager", reason="eager alone says so"), BLAMED, case="a"),
            point(row(), NO_FORM, row(tensor="grad.gamma"), case="b"),
            point(Row(status="error", cause="memory", reason="9 GiB"), case="c", seed=7),
        ]
    )
    for words, case in {
        "precision": "a",
        "eager alone": "a",
        "norm.py:41": "a",
        "no-unrounded-form": "b",
        "reads bits": "b",
        "GRAD.gamma": "b",
        "out of memory": "c",
        "c[bfloat16-hidden=64] seed 7": "c",
    }.items():
        page.fill("[name=q]", words)
        assert [text[0] for text in page.locator(f"{LINES} a").all_inner_texts()] == [case], words


def test_the_blamed_line_is_shown_in_its_context_as_text(page_of):
    page = page_of([point(BLAMED, UNROUNDED)])
    expect(page.locator(f"{LINES} [data-title=Unrounded]")).to_have_text("2.2e-16")
    for place in (page.locator("#findings"), opened(page, "norm")):
        expect(place).to_contain_text("precision")
        expect(place.locator("figcaption")).to_have_text("kernels/norm.py:41")
        assert place.locator("li").all_text_contents() == [line[4:] for line in CODE.lines]
        expect(place.locator("li[value='41'] mark")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_a_source_that_the_results_name_is_never_opened(page_of, tmp_path):
    (tmp_path / "private.txt").write_text("not for the report\n")
    panel = opened(page_of([point(row("fail", source=f"{tmp_path}/private.txt:1"))]), "norm")
    expect(panel.locator(".source")).to_have_text(f"{tmp_path}/private.txt:1")
    assert "not for the report" not in (tmp_path / HTML).read_text()


def test_loose_tiers_and_a_skipped_unrounded_run_are_told_once(page_of):
    page = page_of([point(LOOSE, NO_FORM, dims={"n": size}) for size in range(3)])
    shown = page.inner_text("main")
    assert shown.count("would accept all zeros") == 1
    assert "the unrounded comparison at 3 points: reads bits" in shown
    expect(page.locator(f"{LINES} [data-title=Unrounded]")).to_have_text(["skip"] * 3)


def test_the_keyboard_alone_opens_a_tensor_and_returns_to_its_line(page):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("Tab", "Enter", "Tab")
    page.keyboard.type("tail")
    press(*["Tab"] * 6)
    press("Enter", "Enter")  # the order goes up, then down again
    expect(page.locator("#lines th[aria-sort=descending] button")).to_be_focused()
    press(*["Tab"] * page.locator("#lines th").count())
    link = page.locator(f"{LINES} a").first
    for close in (lambda: press("Escape"), page.go_back, lambda: press("Shift+Tab", "Shift+Tab", "Enter")):
        expect(link).to_be_focused()
        press("Enter")
        expect(page.locator("dialog h2")).to_be_focused()
        press("Tab", "Tab", "Tab", "Enter")
        expect(page.locator("dialog a:focus[aria-current]")).to_have_text("grad.x")
        close()
        expect(page.locator("dialog")).to_be_hidden()
        page.wait_for_url(lambda url: "point=" not in url and "q=tail" in url)
    expect(link).to_be_focused()


def test_turning_to_the_last_page_keeps_the_focus_in_the_table(page):
    page.press("#next", "Enter")
    expect(page.locator(f"{LINES} a").first).to_be_focused()


CUT_OFF = """() => [...document.querySelectorAll("html, body *")]
    .filter((node) => node.checkVisibility() && !node.closest("svg, select, input"))
    .filter((node) => node.getBoundingClientRect().right > innerWidth + 1
        || (node.clientWidth && node.scrollWidth > node.clientWidth + 1))
    .map((node) => node.outerHTML.slice(0, 80))"""


def test_at_390_pixels_nothing_is_cut_off_or_scrolls_sideways(page_of):
    name = "an_unusually_long_name_" * 4
    figures = {"tensor": name, "tiers": [tier(0.0123, 0.0175), auto(3.56e6)], "eager_stats": row().stats}
    rows = [
        mapped_row("fail", 9.0, against=side, **figures) for side in ("eager", "host", "unrounded", "same_as")
    ]
    rows.append(BLAMED.model_copy(update={"tensor": name, "stats": None, "reason": name, "detail": name * 2}))
    dtypes = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn")
    results = [point(*rows, case=name, dtype=dtype) for dtype in dtypes]
    changes = [Change("case changed", results[0].id, 0, name, name, name, "host")]
    page = page_of(results, Changes(name, changes, compared=True, notes=[name]))
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#changes li")).to_be_visible()
    assert page.evaluate(CUT_OFF) == []
    expect(opened(page, name).locator("canvas").first).to_be_visible()
    assert page.evaluate(CUT_OFF) == []


def test_a_finding_leads_to_its_point_whatever_is_in_the_names(page_of):
    name = "a&b=c #\x07\t\u202e"
    page = page_of([point(row(), row("fail", name), case=name)])
    page.click("#matrix th a")
    expect(page.locator(LINES)).to_have_count(2)
    page.click("#findings a")
    expect(page.locator("dialog")).to_contain_text("too far off")


def test_the_error_that_grew_most_comes_first(page_of, tmp_path):
    grown = [("mild", 1, 0.01), ("mild", 2, 0.02), ("mild", 3, 0.01), ("severe", 1, 0.01), ("severe", 2, 0.5)]
    accept(write_run(tmp_path, [point(case=case, dims={"n": n}) for case, n, _ in grown]), tmp_path / "b.csv")
    results = [point(row(rel_rms=error), case=case, dims={"n": n}) for case, n, error in grown]
    page = page_of(results, compare(write_run(tmp_path, results), tmp_path / "b.csv"))
    expect(page.locator("#changes summary b")).to_have_text(["severe", "mild"])
    expect(page.locator("#changes li a")).to_have_text([results[4].id, results[3].id])
