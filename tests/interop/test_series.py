"""Many devices behind one agent, history that warms a live stream, and an agent that is stalled."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.broker import mqtt_status
from support.fleet import BIN, http, meshfit, meshfit_json, wait_until

HOURS = 60
FORECAST = ("--target", "y", "--ahead", 1, "--lags", "1,23", "--features", "linear")


def stations(count, hours=HOURS):
    """Hourly rows of several stations, in turn. `total` is each one's meter."""
    random = np.random.default_rng(1)
    y = 50 + random.normal(size=(hours, count)).cumsum(axis=0) + 5 * np.arange(count)
    columns = {
        "time": np.repeat(1700000000 + 3600 * np.arange(hours), count),
        "station": np.tile([f"s{i}" for i in range(count)], hours),
        "x": random.normal(size=hours * count).round(3),
        "total": random.uniform(size=(hours, count)).cumsum(axis=0).ravel().round(3),
        "y": y.ravel().round(3),
    }
    return pd.DataFrame(columns)


def messages(frame):
    """The station is in the topic only."""
    rows = frame.to_dict("records")
    return [(f"p/{row.pop('station')}/air", json.dumps(row)) for row in rows]


def init(frame, *words):
    frame.to_csv("rows.csv", index=False)
    meshfit("init", "rows.csv", *FORECAST, "--personal", "off", *words, "-o", "init.json")
    return json.loads(Path("init.json").read_text())["model"]


def rows_of(fleet):
    return fleet.get("a0", "/v1/status")["rows"]


def test_twelve_stations_on_one_filter_equal_twelve_streams_across_a_kill(subscribed):
    frame = stations(12)
    model = init(frame, "--series", "station,topic:2")
    assert [column["name"] for column in model["inputs"]] == ["y_now", "x", "y_lag1", "y_lag23"]
    fleet, broker = subscribed(model=model)
    sent = messages(frame)
    broker.publish(sent[:400])
    fleet.stop("a0", how=signal.SIGKILL)
    broker.publish(sent[400:500])
    # The search for an automatic lambda would magnify the rounding that the rows' order leaves.
    fleet.document["learning"]["penalty"] = {"kind": "ridge", "lambda": 1}
    fleet.save()
    fleet.start("a0")
    broker.publish(sent[480:])  # a sender that is unsure repeats itself

    expected = 12 * (HOURS - 24)
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == expected)
    assert rows_of(fleet) == expected
    files = []
    for name, rows in frame.groupby("station"):
        files.append(f"{name}.csv")
        rows.drop(columns="station").to_csv(files[-1], index=False)
    meshfit("fit", "-c", fleet.path, *files, "-o", "fit.json")
    apart = json.loads(Path("fit.json").read_text())
    assert apart["rows"] == expected
    together = fleet.get("a0", "/v1/model")["coefficients"]
    np.testing.assert_allclose(together, apart["coefficients"], rtol=0, atol=1e-10)


def test_an_agent_that_learns_nothing_says_why(subscribed):
    frame = stations(3)
    fleet, broker = subscribed(model=init(frame[frame.station == "s0"]))
    fleet.start(None)
    broker.publish(messages(frame))
    wait_until(lambda: mqtt_status(fleet)["skipped"] == len(frame))
    (warning,) = fleet.get("a0", "/v1/status")["warnings"]
    assert "none of the last 180 rows" in warning
    assert "--series" in warning
    wait_until(lambda: warning in fleet.get(None, "/v1/status")["agents"][0]["warnings"])
    assert warning in meshfit("status", "-c", fleet.path)
    metric = b'meshfit_stalled_rows{column="y",reason="no_history"} 180'
    assert metric in http(fleet.url("a0", "/metrics"))[1]

    fleet.feed("a0", "rows.csv")
    assert fleet.get("a0", "/v1/status")["warnings"] == []


@pytest.mark.parametrize("series", [(), ("--series", "station,topic:2")], ids=["one", "series"])
def test_fed_history_gives_the_first_live_row_a_forecast(subscribed, series):
    frame = stations(2 if series else 1)
    past, live = frame[frame.time < frame.time.max()], frame[frame.time == frame.time.max()]
    fleet, broker = subscribed(model=init(past, *series), publish="out")
    fleet.feed("a0", "rows.csv")
    fleet.wait()
    meshfit("export", "-c", fleet.path, "--agent", "a0", "-o", "model.json")
    whole = meshfit("predict", "--model", "model.json", "-", stdin=frame.to_csv(index=False))
    expected = [float(line) for line in whole.split()[-len(live) :]]

    _, body = http(fleet.url("a0", "/v1/predict"), live.to_csv(index=False).encode())
    assert [row["y"] for row in json.loads(body)["predictions"]] == pytest.approx(expected)
    broker.collect("out")
    broker.publish(messages(live)[:1])
    assert json.loads(broker.read("out", 1)[0])["y"] == pytest.approx(expected[0])


def test_a_rebuild_keeps_the_series_apart(fleets):
    frame = stations(3)
    fleet = fleets({"model": init(frame[:150], "--series", "station")}, 1).start()
    fleet.feed("a0", "rows.csv")
    fleet.document["model"]["inputs"][-1]["lag"] = 5
    fleet.save()
    meshfit("rebuild", "-c", fleet.path)
    assert rows_of(fleet) == 150 - 3 * 6
    frame[150:].to_csv("more.csv", index=False)
    assert fleet.feed("a0", "more.csv")["accepted"] == len(frame) - 150


def test_init_proposes_the_column_that_tells_devices_apart():
    frame = stations(3).rename(columns={"station": "where"})
    frame.insert(1, "wind", np.random.default_rng(2).choice(["N", "E", "S", "W"], len(frame)))
    frame.to_csv("rows.csv", index=False)
    plain = ("init", "rows.csv", "--target", "y", "--features", "linear", "-o", "f.json")
    assert any("--series where" in text for text in meshfit_json(*plain)["warnings"])
    refused = subprocess.run([BIN / "meshfit", *plain, "--ahead", "1"], capture_output=True)
    assert refused.returncode == 1
    assert b"--series where" in refused.stderr.splitlines()[-1]

    frame[frame["where"] == "s0"].to_csv("rows.csv", index=False)
    assert not any("--series" in text for text in meshfit_json(*plain)["warnings"])


def test_run_deals_the_series_of_one_file_out_to_agents():
    stations(6, 200).to_csv("rows.csv", index=False)
    result = meshfit_json("run", "rows.csv", *FORECAST, "--series", "station", "--agents", 3)
    assert len({agent["rows"] for agent in result["by_agent"]}) == 1
    assert result["rmse"]["fleet"] < 1.2  # each walks by steps of deviation 1


@pytest.mark.parametrize(
    ("order", "words"),
    [("time", ("--tune", "rows")), ("station", ("--ahead", 1, "--ignore", "y"))],
)
def test_run_holds_out_a_part_of_every_series_and_never_a_whole_one(order, words):
    rows = stations(10, 100)
    rows["y"] = 10 * (rows.index % 10) + rows.x / 10
    rows.sort_values(order, kind="stable").to_csv("rows.csv", index=False)
    model = ("--target", "y", "--inputs", "x", "--features", "linear", "--series", "station")
    assert meshfit_json("run", "rows.csv", *model, *words, "--agents", 2)["rmse"]["own"] < 1


def test_agents_can_be_named_after_their_files():
    Path("old").mkdir()
    for name in ("roof.v2.csv.gz", "yard.csv", "old/yard.csv"):
        stations(1).to_csv(name, index=False)
    words = ("--target", "y", "--features", "linear", "--ids", "files", "-o", "f.json")
    meshfit("init", "roof.v2.csv.gz", "yard.csv", *words)
    agents = json.loads(Path("f.json").read_text())["agents"]
    assert [agent["id"] for agent in agents] == ["roof.v2", "yard"]
    by_agent = meshfit_json("run", "roof.v2.csv.gz", "yard.csv", *words[:-2])["by_agent"]
    assert [agent["id"] for agent in by_agent] == ["roof.v2", "yard"]
    with pytest.raises(AssertionError, match="give the id yard"):
        meshfit("init", "yard.csv", "old/yard.csv", *words)
