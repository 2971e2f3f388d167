import warnings

import pytest
from playwright.sync_api import expect

from tests.cluster.dashboard.browser import CHROMIUM, chromium
from tests.cluster.dashboard.stored import StoredRun, serving

PATIENCE = 120_000  # milliseconds; a first move may wait for a compiler
NASH_CONV = "[data-metric=nash_conv]"
MARKUP = "<img src=x onerror=alert(1)><b>"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        warnings.warn("The browser tests are skipped: there is no chromium on PATH.", stacklevel=1)
        pytest.skip("no chromium on PATH")
    expect.set_options(timeout=PATIENCE)
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, tmp_path):
    """A tab on a dashboard over `tmp_path`. It must log no error and ask nothing of any other server."""
    problems = []
    with serving(tmp_path) as url, browser.new_context(base_url=url) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        yield page
    assert problems == []


def test_a_live_curve_grows_to_zero_and_zooms(page, tmp_path):
    stored = StoredRun(tmp_path, "live").train(2.0, 0.5, state="running")
    page.goto("/runs/live")
    expect(page.locator(f"{NASH_CONV} .point")).to_have_count(2)
    stored.log("scale", "workers.count: 1 to 3").train(0.01, 0.0)
    expect(page.locator(f"{NASH_CONV} .point")).to_have_count(4)
    expect(page.locator(f"{NASH_CONV} .ytick").get_by_text("0", exact=True)).to_be_visible()
    expect(page.locator(f"{NASH_CONV} .annotation")).to_have_text("scale")
    expect(page.locator(".state")).to_have_text("finished")

    page.get_by_text("Steps", exact=True).and_(page.locator("#axis span")).click()
    expect(page.locator(f"{NASH_CONV} .xtitle")).to_have_text("learner steps")
    box = page.locator(f"{NASH_CONV} .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_url("**/runs/live?x=step&start=12*&end=24*")


def test_two_runs_are_picked_across_a_filter_and_compared(page, tmp_path):
    StoredRun(tmp_path, "narrow", network={"width": 8}).train(1.0, 0.5)
    StoredRun(tmp_path, "wide", network={"width": 64}).train(1.0, 0.1)
    page.goto("/")
    page.get_by_label("Select narrow").check()
    page.get_by_label("Filter").fill("wid")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_label("Select wide").check()
    page.get_by_role("button", name="Compare 2 runs").click()
    expect(page.locator(f"{NASH_CONV} .js-line")).to_have_count(2)
    expect(page.get_by_role("row", name="network.width").locator("td")).to_have_text(["8", "64"])


def test_a_query_is_run_kept_in_the_url_and_downloaded(page, tmp_path):
    StoredRun(tmp_path, "one").train(1.0, 0.25)
    page.goto("/query")
    page.get_by_label("SQL").fill("SELECT run, min(value) AS best FROM results GROUP BY run")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer td")).to_have_text(["one", "0.25"])
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text().splitlines() == ["run,best", "one,0.25"]


def play_to_the_end(page, press):
    """The number of moves that the person made."""
    for moves in range(20):
        expect(page.locator("#game")).to_have_attribute("aria-busy", "false")
        if "Your return is" in page.locator("#turn").inner_text():
            return moves
        press(page.locator("[data-action]"))
    raise AssertionError("The game did not end.")


def test_a_whole_game_of_tic_tac_toe_by_keyboard(page, tmp_path):
    StoredRun(tmp_path, "one").train(1.0).save()
    page.goto("/runs/one/play?simulations=8")
    expect(page.locator("#opinions thead th")).to_have_text(["Move", "Prior", "Search"])
    expect(page.locator("#opinions")).to_contain_text("Value for you")
    moves = play_to_the_end(page, lambda cells: cells.first.press("Enter"))
    assert moves == page.locator(".stone-1").count() >= 3


def test_a_whole_game_of_leduc_shows_only_the_players_own_side(page, tmp_path):
    StoredRun(tmp_path, "one", game="leduc_poker", headline="network").train(1.0).save("policy")
    page.goto("/runs/one/play")
    expect(page.locator("#position")).to_contain_text("[Observer: 0]")
    assert play_to_the_end(page, lambda buttons: buttons.filter(has_text="Call").click()) >= 1
    expect(page.locator("#position")).to_contain_text("[Observer: 0]")
    expect(page.get_by_text("Its last move")).to_have_count(0)


def test_markup_in_a_job_file_is_shown_as_text(page, tmp_path):
    StoredRun(tmp_path, MARKUP, game=MARKUP).train(1.0, 0.5).log("scale", MARKUP)
    StoredRun(tmp_path, "plain").train(0.2, 0.1)
    page.goto("/")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#job")).to_contain_text(f"game: {MARKUP}")
    expect(page.locator("#events")).to_contain_text(MARKUP)
    page.goto(f"/compare?run={MARKUP}&run=plain")
    expect(page.locator("#charts")).to_have_attribute("aria-busy", "false")
    page.locator(f"{NASH_CONV} .point").first.hover(force=True)
    expect(page.locator(f"{NASH_CONV} .hoverlayer")).to_contain_text(MARKUP)
    page.goto("/query?sql=SELECT game FROM runs ORDER BY game LIMIT 1")
    expect(page.locator("#answer td")).to_have_text(MARKUP)
