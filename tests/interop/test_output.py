"""Predictions for a pipeline: rows go in by any way, and come out at a real mosquitto."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest

from support.broker import mqtt_status
from support.fleet import http, wait_until

MIDNIGHT = 1_700_006_400  # 2023-11-15
ODD_SERIES = 'roof, a=b "é"'


def post(fleet, rows, path="/v1/rows", **headers):
    status, body = http(fleet.url("a0", path), json.dumps(rows).encode(), headers=headers)
    assert status == 200, body
    return json.loads(body)


def train(fleet, broker, answers):
    """Sixty hours of y = 2x, which leave `answers` messages."""
    noise = np.random.default_rng(1).normal(size=60) / 10
    rows = [
        {"x": i % 7, "y": 2 * (i % 7) + noise[i], "t": MIDNIGHT - 3600 * (60 - i)}
        for i in range(60)
    ]
    learned = post(fleet, [row | {"at": ODD_SERIES} for row in rows])["accepted"]
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == learned)
    wait_until(lambda: mqtt_status(fleet)["published"] == answers)
    broker.collect("out")


def test_rows_sent_by_http_come_out_through_a_restart_of_the_broker(subscribed):
    settings = f"persistence true\npersistence_location {Path.cwd()}/"
    fleet, broker = subscribed(settings, topics=[], publish="out", keep=["n"], output={})
    train(fleet, broker, 60)
    post(fleet, [{"x": 1, "n": n} for n in range(100)])
    wait_until(lambda: mqtt_status(fleet)["published"] == 160)
    broker.stop()
    wait_until(lambda: mqtt_status(fleet)["state"] == "down")
    post(fleet, [{"x": 1, "n": n} for n in range(100, 200)])
    assert mqtt_status(fleet)["waiting"] == 100
    assert b'meshfit_mqtt_up{broker="%s"} 0' % broker.address.encode() in metrics(fleet)
    broker.start()
    post(fleet, [{"x": 1, "n": n} for n in range(200, 300)])

    messages = [json.loads(line) for line in broker.read("out", 300)]
    assert [int(message["n"]) for message in messages] == list(range(300))
    assert len({message["time"] for message in messages}) == 300
    wait_until(lambda: b'predictions_total{outcome="published"} 360\n' in metrics(fleet))
    assert mqtt_status(fleet)["unpublished"] == 0


def metrics(fleet):
    return http(fleet.url("a0", "/metrics"))[1]


def test_every_way_in_is_answered_once(subscribed):
    model = {"series": {"column": "at"}, "time": {"columns": ["t"]}}
    fleet, broker = subscribed(model=model, publish="out", output={"level": 0.9})
    train(fleet, broker, 60)
    wait_until(lambda: fleet.get("a0", "/v1/model").get("personal", {}).get("rows") == 60)
    row = {"x": 3, "t": MIDNIGHT, "at": ODD_SERIES}
    (expected,) = post(fleet, [row], "/v1/predict?level=0.9&trust=true")["predictions"]
    expected |= {"agent": "a0", "series": ODD_SERIES, "time": "2023-11-15T00:00:00Z"}
    expected |= {"alarm": False}
    assert expected["y_lower"] < 6 < expected["y_upper"] < 7

    for _ in range(2):
        answer = post(fleet, [row], "/v1/rows?predict=true&keep=x", **{"Idempotency-Key": "k"})
        assert answer["predictions"] == [{"x": "3", "y": expected["y"]}]
    point = f"m x=3,at={json.dumps(ODD_SERIES, ensure_ascii=False)} {MIDNIGHT}"
    assert http(fleet.url("a0", "/write?precision=s"), point.encode())[0] == 204
    command = ["nc", "-N", *fleet.address("a0", "feed").rsplit(":", 1)]
    subprocess.check_output(command, input=json.dumps(row).encode())
    broker.publish([("p/row", json.dumps(row)), ("p/row", json.dumps(row | {"y": 10}))])

    *questions, measured = map(json.loads, broker.read("out", 5))
    assert questions == [expected] * 4
    assert measured == expected | {"y_residual": pytest.approx(10 - expected["y"])}


def test_predictions_from_a_frozen_sensor_are_doubted(subscribed):
    fleet, broker = subscribed(publish="out", output={})
    fleet.stop()
    fleet.document["learning"]["guard"] = True
    fleet.save()
    fleet.start("a0")
    table = np.random.default_rng(1).normal(size=(500, 2))
    post(fleet, [{"x": x, "y": 2 * x + noise / 10} for x, noise in table] + [{"x": 0.5}] * 300)
    wait_until(
        lambda: (
            post(fleet, [{"x": 0.5}], "/v1/predict?trust=true")["predictions"][0]["trust"]
            == "frozen"
        )
    )
    wait_until(lambda: mqtt_status(fleet)["published"] == 800)
    broker.collect("out")
    post(fleet, [{"x": 0.5}])
    assert json.loads(broker.read("out", 1)[0])["trust"] == "frozen"


FORECASTS = {
    "targets": [{"name": "y"}, {"name": "y in 2 h", "column": "y", "ahead": 2}],
    "series": {"column": "at"},
    "time": {"columns": ["t"], "step_seconds": 3600},
}


def test_a_forecast_says_which_time_it_is_for(subscribed):
    fleet, broker = subscribed(model=FORECASTS, publish="out", output={"level": 0})
    train(fleet, broker, 60)
    post(fleet, [{"x": 3, "t": MIDNIGHT, "at": ODD_SERIES}])
    message = json.loads(broker.read("out", 1)[0])
    assert message.keys() == {
        "y",
        "y in 2 h",
        "y in 2 h_time",
        "trust",
        "alarm",
        "agent",
        "series",
        "time",
    }
    assert message["y in 2 h_time"] == "2023-11-15T02:00:00Z"


def test_only_rows_without_a_target_are_answered_on_request(subscribed):
    fleet, broker = subscribed(publish="out", output={"rows": "without_target"})
    train(fleet, broker, 0)
    assert http(fleet.url("a0", "/v1/rows"), b"x,z\n3,0\n")[0] == 200
    assert json.loads(broker.read("out", 1)[0])["y"] == pytest.approx(6, abs=0.2)
    wait_until(lambda: mqtt_status(fleet)["published"] == 1)


def test_publish_alone_answers_rows_without_a_target(subscribed):
    fleet, broker = subscribed(publish="out", keep=["tag"])
    train(fleet, broker, 0)
    broker.publish([("p/row", '{"x": 3, "tag": "pump 7"}')])
    message = json.loads(broker.read("out", 1)[0])
    assert (message["tag"], message["y"]) == ("pump 7", pytest.approx(6, abs=0.2))


@pytest.fixture
def influxd():
    """Starts InfluxDB on a host, and returns its URL."""
    started = []

    def start(host):
        Path("influxdb.conf").write_text(
            f'reporting-enabled = false\nreporting-disabled = true\nbind-address = "{host}:7310"\n'
            '[meta]\ndir = "meta"\n[data]\ndir = "data"\nwal-dir = "wal"\n'
            f'[monitor]\nstore-enabled = false\n[http]\nbind-address = "{host}:7311"\n'
        )
        started.append(subprocess.Popen(["influxd", "-config", "influxdb.conf"]))
        url = f"http://{host}:7311"
        wait_until(lambda: http(f"{url}/query", b"q=CREATE+DATABASE+d")[0] == 200)
        return url

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_influxdb_accepts_the_line_protocol(subscribed, influxd):
    output = {"format": "line", "measurement": "air quality"}
    fleet, broker = subscribed(model=FORECASTS, publish="out", keep=["note", "t"], output=output)
    url = influxd(fleet.host)
    train(fleet, broker, 120)
    row = {"x": 3, "y": 7, "t": MIDNIGHT, "at": ODD_SERIES, "note": 'C:\\ "x"\ny=1'}
    post(fleet, [row, row | {"at": "back\\", "y": None}])
    assert http(f"{url}/write?db=d", "\n".join(broker.read("out", 4)).encode()) == (204, b"")

    query = urlencode({"db": "d", "epoch": "s", "q": 'SELECT * FROM "air quality"'})
    (table,) = json.loads(http(f"{url}/query?{query}")[1])["results"][0]["series"]
    points = [dict(zip(table["columns"], values, strict=True)) for values in table["values"]]
    now, later = (point for point in points if point["series"] == ODD_SERIES)
    assert len(points) == 4
    assert (now["time"], now["ahead"], now["agent"], now["trust"]) == (MIDNIGHT, None, "a0", "ok")
    assert now["y_lower"] < now["y"] < now["y_upper"]
    assert (now["y"], now["y"] + now["y_residual"]) == (pytest.approx(6, abs=0.2), pytest.approx(7))
    assert now["note"] == 'C:? "x"?y=1'
    assert (later["time"], later["ahead"], later["y"]) == (MIDNIGHT + 7200, "2", None)
    assert later["y in 2 h_lower"] < later["y in 2 h"] < later["y in 2 h_upper"]


def test_pumps_that_report_at_the_same_time_keep_a_point_each(subscribed, influxd):
    keys = {"publish": "out", "keep": ["pump"], "output": {"format": "line"}}
    fleet, broker = subscribed(model={"time": {"columns": ["t"]}}, **keys)
    url = influxd(fleet.host)
    train(fleet, broker, 60)
    rows = [{"x": 3 + k, "t": MIDNIGHT + i, "pump": f"p {k}"} for i in range(10) for k in range(3)]
    broker.publish(("p/row", json.dumps(row)) for row in rows)
    assert http(f"{url}/write?db=d", "\n".join(broker.read("out", 30)).encode()) == (204, b"")

    query = urlencode({"db": "d", "q": "SELECT count(y) FROM meshfit GROUP BY pump"})
    tables = json.loads(http(f"{url}/query?{query}")[1])["results"][0]["series"]
    assert {t["tags"]["pump"]: t["values"][0][1] for t in tables} == {
        f"p {k}": 10 for k in range(3)
    }


def test_a_named_model_has_a_topic_and_a_measurement_of_its_own(subscribed):
    fleet, broker = subscribed(topics=["#"], publish="out", output={"format": "line"})
    fleet.stop()
    fleet.document["models"] = {"twin": {"model": fleet.document["model"]}}
    fleet.save()
    fleet.start("a0")
    wait_until(lambda: http(fleet.url("a0", "/v1/model?model=twin"))[0] == 200)
    broker.collect("out/#")
    broker.publish([("p/row", '{"x": 1, "y": 2}')])
    names = sorted(line.split(",")[0] for line in broker.read("out/#", 2))
    assert names == ["meshfit", "meshfit_twin"]
    assert "'out/model/twin'" in broker.log()
    assert mqtt_status(fleet)["messages"] == 1
