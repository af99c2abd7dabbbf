"""The dashboard in headless Chromium, against a live fleet."""

import itertools
import math
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from support.fleet import http, wait_until

ODD_ID = "<script>alert(1)</script>"
ODD_TARGET = "<script>y</script><img src=x>"
MODEL = {
    "inputs": [{"name": "x"}],
    "targets": [{"name": ODD_TARGET}],
    "features": {"kind": "linear"},
}


class Page:
    def __init__(self, browser):
        self.browser = browser

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def await_text(self, selector, part):
        wait_until(lambda: any(part in text for text in self.texts(selector)))

    def element(self, name):
        return self.browser.find_element(By.ID, name)

    def type_over(self, name, text):
        self.element(name).send_keys(Keys.CONTROL, "a")
        self.element(name).send_keys(text)


@pytest.fixture(scope="module")
def page():
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService("/usr/bin/chromedriver")) as browser:
        yield Page(browser)


def test_a_live_fleet(page, fleets):
    fleet = fleets({"model": MODEL, "agents": [{"id": "a0"}, {"id": ODD_ID}, {"id": "a2"}]}).start()
    page.browser.get(fleet.url(None, "/"))
    page.await_text("#headline", "Converged")
    assert page.texts("#agents th") == fleet.ids
    page.await_text("#subject", ODD_TARGET)
    assert len(page.texts("script")) == len(page.texts("img")) == 1
    page.await_text("#accuracy", "dashboard.recent_rows")
    assert fleet.get("a0", "/v1/recent") == {"limit": 0, "rows": []}
    assert len(page.texts("#graph .edge.up")) == 3
    assert page.browser.get_log("browser") == []

    page.type_over("draft", '{"matrix": [[0.5, 0.5, 0], [0.4, 0.2, 0.4], [0, 0.4, 0.6]]}')
    page.await_text("#outcome", f"asymmetric: entry [0][1], from a0 to {ODD_ID}")
    assert not page.element("apply").is_enabled()

    page.type_over("draft", '{"graph": "path"}')
    page.await_text("#outcome", "Valid")
    assert page.texts("#comparison tr:first-child td") == ["1", "0.333"]
    assert fleet.get(None, "/v1/topology")["version"] == 1
    page.element("draft").send_keys(Keys.TAB)
    page.browser.switch_to.active_element.send_keys(Keys.ENTER)
    page.await_text("#outcome", "Applied as topology 2")
    assert [fleet.get(agent, "/v1/status")["topology_version"] for agent in fleet.ids] == [2] * 3

    fleet.stop(ODD_ID, how=signal.SIGKILL)
    page.await_text("#reason", f"{ODD_ID} is down")
    assert page.texts("#agents .state") == ["up", "down", "up"]
    assert len(page.texts("#graph .node.down")) == 1
    assert len(page.texts("script")) == 1

    page.browser.set_window_size(380, 800)
    fits = "return document.documentElement.scrollWidth <= innerWidth"
    wait_until(lambda: page.browser.execute_script(fits))
    fleet.stop(None)
    page.await_text("#reason", "does not answer")


def test_it_leads_with_health_and_predictions(page, fleets):
    model = MODEL | {"targets": [{"name": "y"}], "series": {"column": "unit"}}
    document = {"model": model, "learning": {"guard": True}, "dashboard": {"recent_rows": 100}}
    fleet = fleets(document | {"agents": [{"id": "a0"}, {"id": ODD_ID}]}).start()

    def post(agent, first, count, y):
        lines = (f"<b>,{math.sin(i)},{y(i)}\n" for i in range(first, first + count))
        assert (
            http(fleet.url(agent, "/v1/rows"), ("unit,x,y\n" + "".join(lines)).encode())[0] == 200
        )
        fleet.wait()

    for agent in fleet.ids:
        post(agent, 0, 400, lambda i: 2 * math.sin(i) + math.sin(i * i) / 10)
    post("a0", 400, 100, lambda i: 2 * math.sin(i) + (1 if i % 25 == 0 else i % 2 / 1000))
    post("a0", 500, 3, lambda _: "NA")
    post(ODD_ID, 400, 60, lambda _: 0.5)

    page.browser.set_window_size(1200, 800)
    page.browser.get(fleet.url(None, "/"))
    page.await_text("#headline", f"{ODD_ID} · <b> is frozen")
    page.await_text("#incidents", "y has kept one reading for 60 rows")
    assert page.texts("#agents .health") == ["ok", "frozen"]
    withheld = fleet.get(ODD_ID, "/v1/status")["withheld"]
    assert page.texts("#agents .number") == [
        *("500", "3", "0", "0", "1 of 1"),
        *("460", "0", "0", str(withheld), "1 of 1"),
    ]
    page.await_text("#accuracy", "over 97 readings; 97% lie inside")
    assert len(page.texts("#readings .measured")) == 97
    assert len(page.texts("#readings .outside")) == 3
    Select(page.element("shown-agent")).select_by_index(1)
    page.await_text("#accuracy", "over 100 readings")
    sections = ("incidents", "agents", "readings", "graph", "editor")
    tops = [page.element(name).location["y"] for name in sections]
    assert tops == sorted(tops)


@pytest.mark.parametrize("width", [1200, 390])
def test_names_and_weights_do_not_collide(page, fleets, width):
    agents = [{"id": f"weather-st-{i}"} for i in range(8)]
    fleet = fleets({"model": MODEL, "agents": agents}).start(None)
    page.browser.set_window_size(width, 800)
    page.browser.get(fleet.url(None, "/"))
    wait_until(lambda: len(page.texts("#graph text")) == 16)
    boxes = page.browser.execute_script(
        "return [...document.querySelectorAll('#graph text')].map(e => e.getBoundingClientRect())"
    )
    for a, b in itertools.permutations(boxes, 2):
        across = a["left"] < b["right"] and b["left"] < a["right"]
        assert not (across and a["top"] <= b["top"] < a["bottom"])


def test_it_asks_for_the_token(page, fleets):
    Path("token").write_text("w" * 32)
    Path("read-token").write_text("r" * 32)
    security = {"token_file": "token", "read_token_file": "read-token"}
    fleet = fleets({"model": MODEL, "security": security}, 1).start()
    page.browser.get(fleet.url(None, "/"))
    wait_until(page.element("login").is_displayed)
    page.element("token").send_keys("wrong", Keys.ENTER)
    page.await_text("#login-error", "not accepted")
    page.element("token").send_keys("r" * 32, Keys.ENTER)
    page.await_text("#headline", "Converged")
    page.type_over("draft", '{"graph": "path"}')
    page.await_text("#outcome", "Rejected")


def test_the_picker_shows_another_model(page, fleets):
    other = MODEL | {"targets": [{"name": "y>1", "column": "y", "above": 1}]}
    fleet = fleets({"model": MODEL, "models": {"high": {"model": other}}}, 1).start()
    page.browser.get(fleet.url(None, "/"))
    page.await_text("#model option", "high")
    page.await_text("#subject", ODD_TARGET)
    Select(page.element("model")).select_by_visible_text("high")
    page.await_text("#subject", "y>1")
    assert Select(page.element("model")).first_selected_option.text == "high"
    assert page.texts("#agents th") == fleet.ids


def test_the_versions_show_the_error_falling(page, fleets):
    fleet = fleets({"model": {"targets": [{"name": "y"}]}}, 1).start()
    page.browser.set_window_size(1200, 800)
    page.browser.get(fleet.url(None, "/"))
    page.await_text("#headline", "No model yet")
    page.await_text("#reason", "24 rows with y")
    assert not page.element("renewals").is_displayed()

    for seed, count in enumerate((30, 200, 1500)):
        a, b, noise = np.random.default_rng(seed).uniform(-2, 2, (3, count))
        rows = pd.DataFrame({"a": a, "b": b, "y": np.sin(3 * a) * b + noise / 20})
        assert http(fleet.url("a0", "/v1/rows"), rows.to_csv(index=False).encode())[0] == 200
        fleet.wait()
    listed = fleet.get("a0", "/v1/status")["renewal"]["versions"]
    wait_until(lambda: page.texts("#versions th") == [str(entry["version"]) for entry in listed])
    page.await_text("#renewal", "The last renewal")
    errors = [float(text) for text in page.texts("#versions .gauge span")]
    assert errors == pytest.approx([entry["error"] for entry in listed], rel=0.01)
    assert errors[-1] < errors[0] / 3
    widths = "return [...document.querySelectorAll('#versions b')].map(e => e.offsetWidth)"
    for width in (1200, 390):
        page.browser.set_window_size(width, 1300)
        bars = np.array(page.browser.execute_script(widths))
        assert bars.max() > 40
        assert bars / bars.max() == pytest.approx(np.array(errors) / max(errors), abs=0.03)
