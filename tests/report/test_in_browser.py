"""The pages in a real Chromium, with a mouse and with fingers."""

import json
from datetime import UTC, datetime

import pytest

from hack.browser import LAPTOP, PHONE, browser
from scheduler.replay.history import NodeHistory, Place
from scheduler.replay.summary import summarize
from scheduler.report.replay_page import replay_page
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually
from tests.report.histories import MARKUP, history, job, long_history, named, random_history, run
from tests.simulation.running import command, save

pytestmark = pytest.mark.slow

HOUR = 3600
SCREENS = pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
ALL_TIME = "1 Mar 2026, 00:00:00 to 1 Mar 2026, 04:02:24 UTC"


@pytest.fixture(scope="module")
def chromium():
    with browser() as running:
        yield running


@pytest.fixture
def page(chromium):
    """Whatever a test does, the page must log nothing, fetch nothing and stay as wide as the screen."""
    yield chromium
    assert_is_sound(chromium)


def assert_is_sound(page):
    assert page.evaluate("document.documentElement.scrollWidth") in (LAPTOP[0], PHONE[0])
    assert page.errors() == []
    assert [url.partition(":")[0] for url in page.requests() if not url.startswith("data:")] == ["file"]


@pytest.fixture
def show(page, tmp_path):
    def show(*histories, screen=LAPTOP, labels=("first", "second")):
        file = tmp_path / "report.html"
        file.write_bytes(replay_page(labels[: len(histories)], list(map(summarize, histories)), histories))
        page.open(file, screen)

    return show


def four_hours(late_node="a"):
    """`whole` fills a for two hours, and `late` waits one of them for half of it. b is there for one."""
    return history(
        job("whole", 0, run(0, 2 * HOUR, 8), team="red"),
        job("late", HOUR, run(2 * HOUR, 4 * HOUR, 4, late_node), team="blue", estimate=1.5 * HOUR),
        nodes=[NodeHistory("a", 8, 0, None), NodeHistory("b", 8, 3 * HOUR, None)],
        zero=datetime(2026, 3, 1, tzinfo=UTC),
    )


def text(page, selector):
    return page.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")


def within(page, chart, x, y=0.5):
    return page.point(f"#{chart} .nsewdrag", x, y)


def tooltip_at(page, point, screen=LAPTOP):
    """Its lines."""
    page.evaluate("hideTooltip()")
    page.touch(point) if screen == PHONE else page.hover(point)
    eventually(lambda: not page.evaluate("byId('tooltip').hidden"))  # A tap is handled a moment later.
    return text(page, "#tooltip").split("\n")


def ranges(page, chart, axis="xaxis"):
    return page.evaluate(f"byId('{chart}').layout.{axis}.range")


def colour_at(page, x, y):
    """In the picture that the chart of nodes shows."""
    return page.evaluate(f"""(async () => {{
        const image = document.querySelector("#nodes image");
        const picture = Object.assign(new Image(), {{ src: image.href.baseVal }});
        await picture.decode();
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(picture, -Math.round({x} * picture.width), -Math.round({y} * picture.height));
        const channels = [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
        return "#" + channels.map((each) => each.toString(16)).join("");
    }})()""")


def test_a_tap_is_no_double_click(page, show):
    show(four_hours(), screen=PHONE)
    page.evaluate("byId('zoom-in').click(); addEventListener('mouseup', () => (window.isRepeated = true))")
    zoomed = ranges(page, "use")
    page.touch(within(page, "use", 0.4))
    eventually(lambda: page.evaluate("window.isRepeated"))
    assert ranges(page, "use") == zoomed
    assert not page.evaluate("byId('tooltip').hidden")


@SCREENS
def test_each_chart_tells_what_happened_at_a_time(page, show, screen):
    show(four_hours(), screen=screen)

    def at(chart, x, y=0.5):
        return tooltip_at(page, within(page, chart, x, y), screen)

    assert at("use", 0.4)[1:] == ["in use", "8", "in the cluster", "8"]
    assert at("use", 0.9)[1:] == ["in use", "4", "in the cluster", "16"]
    assert (at("backlog", 0.1)[-1], at("backlog", 0.4)[-1]) == ("0", "1")
    assert at("shares", 0.6)[1:] == ["red", "0%", "blue", "50%"]
    assert at("nodes", 0.6, 0.1) == [
        "default/late",
        *("team", "blue", "node", "a", "GPUs", "4", "waited", "60 min"),
        *("estimated start", "1 Mar 2026, 01:30:00", "started", "1 Mar 2026, 02:00:00", "ran for", "2.0 h"),
    ]
    assert (at("nodes", 0.6, 0.4)[:2], at("nodes", 0.4, 0.75)[:2]) == (["a", "free"], ["b", "absent"])
    assert text(page, "#mean").split("\n") == ["60 min", "0 s", "8-31 GPUs", "2-7 GPUs"]


def test_the_nodes_are_painted_in_the_colours_of_the_legend(page, show):
    show(four_hours())
    red, blue, free = page.evaluate("[...TEAM_COLOURS.slice(0, 2), FREE_COLOUR]")
    assert text(page, "#nodes-legend").split("\n") == ["red", "blue", "free", "node absent"]
    assert [colour_at(page, *at) for at in ((0.2, 0.4), (0.6, 0.1), (0.6, 0.4))] == [red, blue, free]


@SCREENS
def test_a_box_on_the_nodes_zooms_every_chart_and_a_button_undoes_it(page, show, screen):
    show(four_hours(), screen=screen)
    corners = [within(page, "nodes", x, y) for x, y in ((0.25, 0.02), (0.4, 0.3), (0.5, 0.45))]
    page.touch(*corners) if screen == PHONE else page.drag(*corners)
    eventually(lambda: text(page, "#period") != ALL_TIME)
    for chart in ("use", "backlog", "shares", "nodes"):
        assert ranges(page, chart) == pytest.approx([HOUR, 2 * HOUR], rel=0.03)
    assert ranges(page, "nodes", "yaxis") == [1, 0]
    page.click("#reset")
    assert (text(page, "#period"), ranges(page, "nodes", "yaxis")) == (ALL_TIME, [2, 0])


def test_the_buttons_move_through_time_and_stop_at_its_ends(page, show):
    show(four_hours())
    for button in ("zoom-in", "later", "later"):
        page.click(f"#{button}")
    assert text(page, "#period") == "1 Mar 2026, 02:01:12 to 1 Mar 2026, 04:02:24 UTC"
    assert page.evaluate("[byId('earlier').disabled, byId('later').disabled]") == [False, True]
    page.click("#zoom-out")
    assert text(page, "#period") == ALL_TIME


def test_a_finger_on_a_chart_over_time_scrolls_the_page(page, show):
    show(four_hours(), screen=PHONE)
    points = [within(page, "use", 0.5, y) for y in (0.9, 0.5, 0.1)]
    before = page.evaluate("scrollY")
    page.touch(*points)
    eventually(lambda: page.evaluate("scrollY") > before)
    assert text(page, "#period") == ALL_TIME


def test_after_hurried_clicks_the_last_view_is_the_one_shown(page, show):
    show(four_hours())
    page.evaluate(
        "['zoom-in', 'zoom-in', 'earlier', 'reset', 'zoom-in', 'later'].map((id) => byId(id).click())"
    )
    assert colour_at(page, 0.1, 0.1) == page.evaluate("TEAM_COLOURS[1]")


def test_choosing_a_config_shows_its_nodes(page, show):
    show(four_hours(), four_hours(late_node="b"))
    assert tooltip_at(page, within(page, "nodes", 0.9, 0.6))[0] == "b"
    page.click("[data-choose='1']")
    assert tooltip_at(page, within(page, "nodes", 0.9, 0.6))[0] == "default/late"
    assert text(page, ".chosen") == "with second"


@SCREENS
def test_names_stay_text(page, show, screen):
    show(named(MARKUP), named(MARKUP), labels=(MARKUP, MARKUP * 9), screen=screen)
    assert tooltip_at(page, within(page, "nodes", 0.5), screen)[:5:2] == [
        f"{MARKUP}/{MARKUP}",
        MARKUP,
        MARKUP,
    ]
    assert page.evaluate("document.querySelector('#shares-legend bdi').textContent") == MARKUP
    assert page.evaluate("document.querySelector('#nodes .ytick text').textContent").endswith("<b>x")
    assert page.evaluate("document.querySelectorAll('img, .chart a, .ytick tspan').length") == 0


def test_replays_with_little_in_them_are_drawn(page, show):
    without_gpus = history(job("j", 0, run(0, 9, 0)), nodes=[NodeHistory("a", 0, 0, None)])
    endless, waiting = history(job("j", 5, run(5, None))), history(job("j", 0), nodes=[])
    for each in (
        history(),
        history(nodes=[]),
        without_gpus,
        endless,
        waiting,
        *map(random_history, range(3)),
    ):
        show(each)
        assert page.evaluate("document.querySelectorAll('#use .xtick, #nodes image').length") > 2
        assert_is_sound(page)


def test_one_of_100000_jobs_is_found_on_a_page_that_has_no_element_for_each(page, show):
    replay = long_history(100_000, nodes=256)
    show(replay)
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    wanted = next(each for each in replay.jobs[70_000:] if each.runs[0].pods == [Place("gpu-99", 8)])
    page.write("#search", wanted.name.upper())
    assert text(page, "#found").startswith("1 of 100,000 jobs")
    page.press("Enter")
    assert tooltip_at(page, within(page, "nodes", 0.5))[0] == f"default/{wanted.name}"


@SCREENS
def test_the_map_of_a_simulation_finds_a_pod_and_lists_a_nodes_pods(page, tmp_path, screen):
    nodes = node("large", cpu=8, labels={"topology.kubernetes.io/zone": MARKUP}), node("small", cpu=1)
    old = pod("old", requests={"cpu": 1.5, "memory": "2Gi"}, nodeName="large")
    manifests = save(tmp_path / "cluster.yaml", *nodes, old, pod("new", requests={"cpu": 2}))
    command("simulate", manifests, "--report", tmp_path / "map.html")
    page.open(tmp_path / "map.html", screen)
    page.write("#search", "new")
    assert (text(page, "#found"), text(page, ".dimmed b")) == ("1 of 2 nodes", "small")
    page.click(".node:not(.dimmed)")
    assert text(page, "dialog tbody").split() == [
        *("default/new", "placed", "2"),
        *("default/old", "already", "there", "1.5", "2", "GiB"),
    ]
    page.click("#close")
    assert not page.evaluate("document.querySelector('dialog').open")
