import math
import shutil

import pytest
from support.results import point, row, skipped, write_run

from harness.gate import accept, compare
from harness.report import write_reports
from harness.report.page import data
from harness.results.files import HTML
from harness.results.records import Element, ErrorMap, Row

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = '</script><img src="x" onerror="document.title=1">'
LINES = "#lines tbody tr"


def mapped_row(status, bad_cell):
    cells = [[1e-3] * 16 for _ in range(16)]
    cells[13][2] = bad_cell
    result = row(status, rel_rms=0.3)
    result.stats.error_map = ErrorMap(rows=64, columns=64, cells=cells, cell_rows=4, cell_columns=4)
    result.stats.ulp_histogram = [4000, 95, 0, 0, 0, 0, 0, 1]
    result.stats.worst = [Element(index=[53, 9], got=math.nan, expected=0.25)]
    return result


SOUND = [point(row(rel_rms=size * 1e-5), case="sound", dims={"n": size}) for size in range(1, 121)]
FAILING = point(row(against="eager"), mapped_row("fail", 9.0), row(tensor="grad.x"), case="tail")
CRASHING = point(Row(status="error", cause="exception", reason=MARKUP, detail=MARKUP), case=MARKUP)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("page")
    accept(write_run(root, [*SOUND, point(case="tail")]), root / "baseline.csv")
    write_run(root, [*SOUND, FAILING, CRASHING, skipped(case="big")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "_CHUNK_POINTS", 50)
        patch.setattr(data, "_CELL_BUDGET", 16)
        write_reports(root, compare(root, root / "baseline.csv"))
    return (root / HTML).as_uri()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, report):
    """Every test also holds the page to no script error and no request beyond its own file."""
    page = browser.new_page()
    errors, requests = [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
    page.goto(report)
    page.wait_for_selector("body[data-ready]")
    yield page
    page.close()
    assert (errors, requests) == ([], {report})


def test_it_opens_on_the_verdict_the_device_the_failures_and_the_changes(page):
    expect(page.locator("h1")).to_have_text(["FAILED", "GATE TRIPPED"])
    expect(page.locator("#device")).to_contain_text("A CPU stood in for the GPU")
    expect(page.locator("#matrix tbody th")).to_have_text([MARKUP, "tail", "sound", "big"])
    expect(page.locator("#changes details").first).to_contain_text("fail: too far off")
    assert page.locator(f"{LINES} .badge").all_inner_texts()[:3] == ["error", "fail", "pass"]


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
    for text in ("vs eager", "vs host", "0% / 0.1%", "too far off", "[53, 9]", "4,000", FAILING.rerun):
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
