"""The tools that people already have feed an agent the same rows, and give the same model."""

import gzip
import json
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from influxdb_client import InfluxDBClient, Point, WriteOptions

from support.fleet import meshfit, wait_until

ROWS = 600
COLUMNS = ("x1", "x2", "x3", "y")
TOKEN = "a-token-for-this-test-alone"


def csv_text(rows):
    lines = [",".join(COLUMNS), *(",".join(repr(row[name]) for name in COLUMNS) for row in rows)]
    return "\n".join(lines) + "\n"


def line_protocol(rows):
    fields = (",".join(f"{name}={value!r}" for name, value in row.items()) for row in rows)
    return "".join(
        f"air,host=h {text} {1700000000 + i}000000000\n" for i, text in enumerate(fields)
    )


def with_influxdb_client(fleet, rows):
    with InfluxDBClient(fleet.url("a0"), TOKEN, org="site", enable_gzip=True) as client:
        assert client.ping()
        with client.write_api(WriteOptions(batch_size=250)) as writer:
            points = [Point.from_dict({"measurement": "air", "fields": row}) for row in rows]
            writer.write("sensors", record=points)


def as_telegraf(fleet, rows):
    packed = gzip.compress(line_protocol(rows).encode() + b"cpu,host=h usage_idle=99.5\n")
    headers = {
        "Authorization": f"Token {TOKEN}",
        "Content-Encoding": "gzip",
        "Content-Type": "text/plain; charset=utf-8",
    }
    chunks = (packed[i : i + 1000] for i in range(0, len(packed), 1000))
    connection = HTTPConnection(fleet.address("a0"))
    connection.request("POST", "/api/v2/write?bucket=sensors&org=site", chunks, headers)
    assert connection.getresponse().status == 204
    connection.close()


def with_curl(fleet, rows):
    command = ["curl", "-sSf", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}"]
    command += ["-H", "Expect: 100-continue", "--json", "@-", fleet.url("a0", "/v1/rows")]
    assert json.loads(subprocess.check_output(command, input=json.dumps(rows).encode()))["rejected"]


def with_nc(fleet, rows):
    command = ["nc", "-N", *fleet.address("a0", "feed").rsplit(":", 1)]
    answer = subprocess.check_output(command, input=f"{TOKEN}\n{csv_text(rows)}".encode())
    assert json.loads(answer)["accepted"] == ROWS


@pytest.mark.parametrize("send", [with_influxdb_client, as_telegraf, with_curl, with_nc])
def test_each_sender_gives_the_fit_of_the_valid_rows(fleets, send):
    inputs = np.random.default_rng(1).uniform(size=(ROWS, 3))
    table = np.column_stack([inputs, np.sin(3 * inputs[:, 0]) + inputs[:, 1] * inputs[:, 2]])
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in table.round(5).tolist()]
    Path("rows.csv").write_text(csv_text(rows))
    meshfit("init", "rows.csv", "--target", "y", "--count", 16, "--agents", 1, "-o", "init.json")
    meshfit("fit", "-c", "init.json", "rows.csv", "-o", "fit.json")
    Path("token").write_text(TOKEN)
    document = json.loads(Path("init.json").read_text()) | {"security": {"token_file": "token"}}
    for column in document["model"]["inputs"] + document["model"]["targets"]:
        column["max"] = 10
    fleet = fleets(document).start("a0")

    failing_sensor = [rows[0] | {"x2": 65535.0}, rows[1] | {"y": 65535.0}]
    send(fleet, rows[:100] + failing_sensor + rows[100:])

    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == ROWS)
    columns = fleet.get("a0", "/v1/status")["ingest"]["columns"]
    assert columns["x2"]["out_of_range"] == columns["y"]["out_of_range"] == 1
    expected = json.loads(Path("fit.json").read_text())["coefficients"]
    np.testing.assert_allclose(fleet.get("a0", "/v1/model")["coefficients"], expected, atol=1e-6)
