"""Files as loggers and exports write them give the same model as a clean table, by every way in."""

import io
import json
import socket
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import BIN, ROOT, http, meshfit, meshfit_json, wait_until

INPUTS = ROOT / "tests" / "fixtures" / "inputs"
QUICK = ["--features", "linear", "--lambda", "0.01", "--hac-lags", "0", "--agents", "1"]

# The table behind most of the files in INPUTS.
CLEAN = pd.read_csv(INPUTS / "r-row-names.csv", parse_dates=["date"]).reset_index(drop=True)
CLEAN = CLEAN.rename(columns={"date": "time"})
ROWS = list(CLEAN.itertuples())


def table(header, row, footer="", rows=ROWS):
    """`row` is a format for t (the time), a (temp), b (rh), y (power), n (from 1), s (Unix), and k,
    which is empty in the first rows."""
    lines = (
        row.format(
            t=r.time,
            a=r.temp,
            b=r.rh,
            y=r.power,
            n=r.Index + 1,
            s=r.time.value // 10**9,
            k=1 if r.Index > 4 else "",
        )
        for r in rows
    )
    return header + "\n".join(lines) + "\n" + footer


def by_name(header, row, **names):
    """A long table that lists one name after another."""
    return "".join(
        table(header if i == 0 or header[0] == "#" else "", row.replace("N", n).replace("V", v))
        for i, (n, v) in enumerate(names.items())
    )


ISO = "{t:%Y-%m-%dT%H:%M:%S}"
OBJECT = '{{"time": "' + ISO + '", "temp": {a}, "rh": {b}, "power": {y}}}'
ANNOTATED = (
    "#group,false,false,true,false,false,true,true\r\n"
    "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string\r\n"
    "#default,_result,,,,,,\r\n,result,table,_start,_time,_value,_field,_measurement\r\n"
)
READINGS = {"power": "{y}", "rh": "{b}", "temp": "{a}"}

# Each holds all of CLEAN.
WRITTEN = {
    "compact hour": table("MESS_DATUM;temp;rh;power\n", "{t:%Y%m%d%H};{a};{b};{y}"),
    "compact minute": table("stamp,temp,rh,power\n", "{t:%Y%m%d%H%M},{a},{b},{y}"),
    "compact day and hour": table("YYYYMMDD,HH,temp,rh,power\n", "{t:%Y%m%d,%H},{a},{b},{y}"),
    "compact day and clock": table("date,time,temp,rh,power\n", "{t:%Y%m%d,%H%M},{a},{b},{y}"),
    "clock without zeros": table("Date,Time,temp,rh,power\n", "{t:%F},{t.hour}00,{a},{b},{y}"),
    "compact with a dash": table("stamp,temp,rh,power\n", "{t:%Y%m%d-%H%M%S},{a},{b},{y}"),
    "dashes throughout": table("stamp,temp,rh,power\n", "{t:%F-%H-%M-%S},{a},{b},{y}"),
    "blanks, year first": table("when,temp,rh,power\n", "{t:%Y %m %d %H %M},{a},{b},{y}"),
    "blanks, month first": table("when;temp;rh;power\n", "{t:%m %d %Y %I:%M %p};{a};{b};{y}"),
    "parts, short year": table("YY MM DD hh mm temp rh power\n", "{t:%y %m %d %H %M} {a} {b} {y}"),
    "parts, abbreviated": table("temp,rh,power,yr,mo,da,hr\n", "{a},{b},{y},{t:%Y,%m,%d,%H}"),
    "parts, day first": table("DD MM YY hh mm temp rh power\n", "{t:%d %m %y %H %M} {a} {b} {y}"),
    "parts, clock first": table("hh mm MM DD YY temp rh power\n", "{t:%H %M %m %d %y} {a} {b} {y}"),
    "date and clock named below": table(
        "\t\ttemp\trh\tpower\nDate\tTime\tC\t%\tW\n", "{t:%d.%m.%Y\t%H:%M}\t{a}\t{b}\t{y}"
    ),
    "four header lines": table(
        "date,time,temp,rh,power\nRTC,RTC,Analog,Analog,Pulse\n-,hh:mm,[C],[%],[W]\n,,Avg,Avg,Sum\n",
        "{t:%Y-%m-%d,%H:%M},{a},{b},{y}",
    ),
    "unnamed index": table(",temp,rh,power\n", "{t},{a},{b},{y}"),
    "index with no header cell": table("temp,rh,power\n", "{t},{a},{b},{y}"),
    "constant time first": table("boot,at,temp,rh,power\n", "2023-01-01 00:00,{t},{a},{b},{y}"),
    "constant time before Unix": table("since,ts,temp,rh,power\n", "2023-01-01,{s},{a},{b},{y}"),
    "row names, blanks": table('"time" "temp" "rh" "power"\n', '"r{n}" "{t}" {a} {b} {y}'),
    "row names, no quotes": table("time\ttemp\trh\tpower\n", "{n}\t{t}\t{a}\t{b}\t{y}"),
    "row names, text last": table('"temp","rh","power","time"\n', '"r{n}",{a},{b},{y},"{t}"'),
    "row names, last cell empty": table("time,temp,rh,power,k\n", '"{n}",{t},{a},{b},{y},{k}'),
    "count, last cell empty": table("time\ttemp\trh\tpower\tk\n", "{n}\t{t}\t{a}\t{b}\t{y}\t{k}"),
    "index, last cell empty": table("temp,rh,power,k\n", "{t},{a},{b},{y},{k}"),
    "units, decimal comma": table("time;temp;rh;power\n", "{t};{a}°C;{b} %;{y} kW").replace(
        ".", ","
    ),
    "units in JSON": table("", OBJECT.replace("{y}", '"{y} m³/h"')),
    "wrapped twice": table('{"ok": true, "data": {"rows": [', OBJECT + ",", '], "n": 48}}').replace(
        ",\n]", "]"
    ),
    "wrapped, no indent": table('{"rows": [\n', OBJECT + ",", '],\n"n": 48\n}').replace(
        ",\n]", "\n]"
    ),
    "a batch on each line": table("", '{{"device": "shed", "readings": [' + OBJECT + "]}}"),
    "topic with a blank": table("", "zigbee2mqtt/living room " + OBJECT),
    "topic of one word": table("", "shed " + OBJECT),
    "long, target first": by_name("entity_id,state,last_changed\n", f"N,V,{ISO}Z", **READINGS),
    "long, interleaved": table("ts,sensor,x\n", "{s},power,{y}\n{s},temp,{a}\n{s},rh,{b}"),
    "long, JSON": by_name("\n", '{{"t": "{t}", "name": "N", "value": V}}', **READINGS),
    "long, no last line end": by_name(
        "entity_id,state,last_changed\n", f"N,V,{ISO}Z", temp="{a}", rh="{b}", power="{y}"
    )[:-1],
    "annotated": by_name(ANNOTATED, f",,0,2024-03-01T00:00:00Z,{ISO}Z,V,N,air\r", **READINGS),
    "bad byte, unused": table("time,temp,rh,power,\udcb5g\n", "{t},{a},{b},{y},1"),
    "bad byte, used": table("time,temp \udcb0C,rh,power\n", "{t},{a},{b},{y}"),
    "prefix before a comma": table('time,temp,rh,"power, W (S/N 7)"\n', "{t},{a},{b},{y}"),
    "prefix within a word": table("time,temp,rh,Power_avg\n", "{t},{a},{b},{y}"),
}
# The file, its target, and its inputs under the names that they have in CLEAN.
GIVEN = [
    ("constant-time-first.jsonl", "ENERGY.Power", ["temp"]),
    ("r-row-names.csv", "power", ["temp", "rh"]),
    ("date-with-blanks.csv", "power", ["temp", "rh"]),
    ("units-in-cells.csv", "power", ["temp", "rh"]),
    ("wrapped-array.json", "field2", ["temp"]),
    ("all-nan-column.csv", "power", ["temp"]),
]


def write(text, name="rows.txt"):
    Path(name).write_bytes(text.encode(errors="surrogateescape"))
    return name


def attempt(*words):
    return subprocess.run([BIN / "meshfit", *words], capture_output=True, text=True, check=False)


def init(path, target, *flags):
    """Returns the fleet file, and all that init said."""
    done = attempt("init", path, "--target", target, *QUICK, *flags, "-o", "init.json")
    assert done.returncode == 0, done.stderr
    return json.loads(Path("init.json").read_text()), done.stderr + done.stdout


def refusal(path, target, *flags):
    done = attempt("init", path, "--target", target, *flags, "-o", "init.json")
    assert done.returncode == 1, done.stderr
    return done.stderr


def bare(document):
    """The fleet file with no scaling or other aid, so that its features are the readings."""
    model = document["model"]
    kept = {"name", "column", "derive", "lag", "ahead", "unit"}
    for key in ("inputs", "targets"):
        model[key] = [{k: v for k, v in column.items() if k in kept} for column in model[key]]
    Path("bare.json").write_text(json.dumps(document))
    return "bare.json"


def assert_reads(path, document, inputs, targets, *flags):
    """The file's rows are these, as the closed form of ridge regression shows."""
    x, y = np.asarray(inputs, float), np.asarray(targets, float)
    meshfit("fit", "-c", bare(document), path, *flags, "-o", "model.json")
    model = json.loads(Path("model.json").read_text())
    centred = x - x.mean(0)
    slopes = np.linalg.solve(centred.T @ centred + 0.01 * np.eye(x.shape[1]), centred.T @ y)
    assert model["rows"] == len(y)
    expected = [y.mean() - x.mean(0) @ slopes, *slopes]
    np.testing.assert_allclose(model["coefficients"][0], expected, rtol=1e-6)
    return model


def with_hour(rows, names):
    return rows[names].assign(hour=np.sin(2 * np.pi * rows.time.dt.hour / 24))


def in_order(document):
    """Sorts the inputs as temp, rh, hour, and leaves out any that is part of the time."""
    inputs = document["model"]["inputs"]
    rank = {"te": 0, "rh": 1, "ho": 2}
    kept = [column for column in inputs if column["name"][:2] in rank]
    document["model"]["inputs"] = sorted(kept, key=lambda column: rank[column["name"][:2]])
    return document


def assert_agent_agrees(fleets, path, document, model, **options):
    fleet = fleets(document, 1).start("a0")
    body = Path(path).read_bytes()
    query = "&".join(f"{key}={value}" for key, value in options.items())
    flags = [f"--{key}={value}" for key, value in options.items()]
    answers = [
        meshfit_json("feed", "--url", fleet.url("a0"), path, *flags),
        fleet.feed("a0", path, *flags),
        json.loads(http(fleet.url("a0", f"/v1/rows?stream=web&{query}"), body)[1]),
    ]
    host, port = fleet.address("a0", "feed").split(":")
    with socket.create_connection((host, int(port))) as link:
        link.sendall(f"#meshfit {json.dumps(options)}\n".encode() + body if query else body)
        link.shutdown(socket.SHUT_WR)
        answers.append(json.loads(link.makefile().readline()))
    # Rows with times count once, so each later way has to read the very same ones.
    copies = 1 if "columns" in document["model"].get("time", {}) else 4
    accepted = [answer.get("accepted") for answer in answers]
    assert accepted == [model["rows"]] * copies + [0] * (4 - copies), answers
    records = sum(answers[0].get(count, 0) for count in ("accepted", "skipped", "held"))
    for answer in answers[copies:]:
        assert sum(column.get("repeated", 0) for column in answer["columns"].values()) == records
    meshfit("fit", "-c", fleet.path, *[path] * copies, *flags, "-o", "all.json")
    expected = json.loads(Path("all.json").read_text())
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == expected["rows"])
    served = fleet.get("a0", "/v1/model")["coefficients"]
    np.testing.assert_allclose(served, expected["coefficients"], rtol=1e-6)
    assert meshfit_json("score", "--model", "model.json", path, *flags)["rows"] == model["rows"]


@pytest.mark.parametrize("kind", WRITTEN)
def test_a_file_gives_the_clean_rows_by_every_way(kind, fleets):
    path = write(WRITTEN[kind])
    document = in_order(init(path, "power", "--derive", "hour_sin")[0])
    model = assert_reads(path, document, with_hour(CLEAN, ["temp", "rh"]), CLEAN.power)
    if kind == "long, interleaved":  # a stream that is cut anywhere needs its targets last
        path = write(table("ts,sensor,x\n", "{s},temp,{a}\n{s},rh,{b}\n{s},power,{y}"))
    assert_agent_agrees(fleets, path, document, model)


@pytest.mark.parametrize(("name", "target", "inputs"), GIVEN)
def test_a_reported_file_gives_the_clean_rows(name, target, inputs, fleets):
    document, said = init(INPUTS / name, target, "--derive", "hour_sin")
    assert "it starts at 2024-03-14 00:00:00 UTC" in said
    assert "--missing" not in said
    rows = CLEAN[: 30 if name == "wrapped-array.json" else None]
    model = assert_reads(INPUTS / name, document, with_hour(rows, inputs), rows.power)
    assert_agent_agrees(fleets, INPUTS / name, document, model)


@pytest.mark.parametrize(
    ("name", "flags"), [("latin1-header.csv", ["--inputs", "temp,rh"]), ("mosquitto-sub-v.txt", [])]
)
def test_a_reported_file_reads_without_a_time(name, flags):
    document, _ = init(INPUTS / name, "power", *flags)
    assert_reads(INPUTS / name, document, CLEAN[["temp", "rh"]], CLEAN.power)


@pytest.mark.parametrize(
    "command",
    [
        "long-entities.csv --target sensor.heater_power --join 1h",
        "long-logger-names.csv --target RH",
        "units-in-cells.csv --target power",
        "uneven-steps.csv --target field1 --ahead 1 --resample 1h",
    ],
)
def test_run_saves_a_model_that_reads_its_own_file(command):
    name, *flags = command.split()
    result = meshfit_json("run", INPUTS / name, *flags, *QUICK, "-o", "model.json")
    score = meshfit_json("score", "--model", "model.json", INPUTS / name)
    assert score["rows"] == result["rows"] + result["test_rows"]
    assert score["rmse"] < result["rmse"]["mean_only"] / 2


def test_ten_digits_are_an_hour_unless_the_column_counts_seconds():
    document, said = init(INPUTS / "compact-hour.txt", "TT", "--ahead", "1", "--derive", "hour")
    assert "STAMP; it starts at 2024-03-14 00:00:00 UTC, in steps of 1h" in said
    assert document["model"]["time"]["step_seconds"] == 3600
    seconds = "".join(f"{2024031400 + i},{i % 7}\n" for i in range(60))
    document, said = init(write("ts,y\n" + seconds), "y", "--ahead", "1")
    assert "starts at 2034-02-20" in said
    assert "59 of 60 rows can be used" in said


@pytest.mark.parametrize("stamp", ["{t:%y%m%d%H%M}", "{t:%y%m%d%H%M%S}", "{s}", "{t:%Y%m%dT%H%MZ}"])
def test_only_a_stamp_without_its_century_is_doubted(stamp):
    _, said = init(write(table("stamp,temp,power\n", stamp + ",{a},{y}")), "power")
    assert ("Warning" in said) == ("write the year in full" in said) == ("%y" in stamp)


def test_a_separator_at_each_line_end_makes_no_row_names():
    path = write(table("step,temp,rh,power\n", '"{n}",{a},{b},{y},', '"49",1,2,3,4\n'))
    assert_reads(path, init(path, "power")[0], CLEAN[["temp", "rh"]], CLEAN.power)


def test_two_devices_in_a_long_table_are_not_merged_in_silence():
    row = "{t},A,temp,{a}\n{t},B,temp,{b}\n{t},A,power,{y}\n{t},B,power,{y}"
    path = write(table("time,station,parameter,value\n", row))
    assert "temp has several readings for one time" in init(path, "power")[1]
    document, said = init(path, "power", "--series", "station", "--personal", "off")
    assert "several readings" not in said
    assert_reads(path, document, pd.concat([CLEAN.temp, CLEAN.rh]).to_frame(), [*CLEAN.power] * 2)


def test_readings_in_rows_of_their_own_are_pointed_to_a_join():
    path = write(table("", 'shed/air {{"temp": {a}}}\nshed/plug {{"power": {y}}}'))
    assert "add --join" in refusal(path, "power")


def test_no_forecast_is_learned_from_a_file_that_runs_backwards():
    cause = "these run backwards"
    assert cause in refusal(INPUTS / "buoy-newest-first.txt", "PWR", "--ahead", "1")
    for header, row in (("stamp,y\n", "{t:%Y%m%d%H},{y}"), ("when,y\n", "{s},{y}")):
        assert cause in refusal(write(table(header, row, rows=ROWS[::-1])), "y", "--ahead", "1")


@pytest.mark.parametrize("encoding", ["latin1", "utf-16", "cp1252"])
def test_an_encoding_is_taken_as_given(encoding, fleets):
    Path("rows.txt").write_bytes(table("temp °C,rh,Wärme\n", "{a},{b},{y}").encode(encoding))
    document, _ = init("rows.txt", "Wärme", "--encoding", encoding)
    model = assert_reads(
        "rows.txt", document, CLEAN[["temp", "rh"]], CLEAN.power, "--encoding", encoding
    )
    assert_agent_agrees(fleets, "rows.txt", document, model, encoding=encoding)
    assert "not in the given encoding" in refusal("rows.txt", "rh", "--encoding", "ascii")


def test_a_long_table_is_joined_in_time_and_answered_in_place():
    path = INPUTS / "long-entities.csv"
    document, said = init(path, "sensor.heater_power", "--join", "1h")
    assert "rejected" not in said
    assert "several readings" not in said
    long = pd.read_csv(path, na_values="unavailable")
    wide = long.pivot(index="last_changed", columns="entity_id", values="state")
    inputs = wide[["sensor.yard_temp", "sensor.yard_rh"]]
    known = wide.dropna().index  # `unavailable` ends the reading before it
    model = assert_reads(path, document, inputs.loc[known], wide["sensor.heater_power"][known])

    keep = ["--keep", "entity_id,last_changed"]
    answers = pd.read_csv(io.StringIO(meshfit("predict", "--model", "model.json", path, *keep)))
    assert answers[["entity_id", "last_changed"]].equals(long[["entity_id", "last_changed"]])
    intercept, *slopes = model["coefficients"][0]
    at_targets = answers[answers.entity_id == "sensor.heater_power"]["sensor.heater_power"]
    np.testing.assert_allclose(at_targets, intercept + inputs @ slopes)


@pytest.mark.parametrize(
    ("first", "time", "unit"),
    [
        ("unavailable,2024-03-13T23:00:00Z", ISO + "Z", ""),
        ("unknown,1710370800", "{s}", ""),
        (",2024-03-13", "{t}", ""),
        (",2024-03-13 23:00", "{t}", " W"),
    ],
)
def test_a_row_of_a_long_table_is_no_header_whatever_its_value(first, time, unit):
    rows = f"temp,{{a}},{time}\npower,{{y}}{unit},{time}"
    path = write(table(f"name,value,time\npower,{first}\n", rows))
    assert_reads(path, init(path, "power")[0], CLEAN[["temp"]], CLEAN.power)


def test_a_long_table_of_many_pieces_stays_whole(fleets):
    count = 20000
    x = np.random.default_rng(1).normal(size=count).round(3)
    y = (2 * x + 1).round(3)
    lines = [
        f"{name},{value},{1710374400 + 60 * i}\n"
        for name, values in (("sensor.heater", y), ("sensor.outside", x))
        for i, value in enumerate(values)
    ]
    path = write("entity_id,state,time\n" + "".join(lines))
    document, _ = init(path, "sensor.heater")
    assert_agent_agrees(fleets, path, document, assert_reads(path, document, x[:, None], y))


def test_a_prefix_binds_only_the_column_that_was_named_so():
    path = INPUTS / "long-logger-names.csv"
    document, _ = init(path, "RH", "--inputs", "Temp")
    assert document["model"]["prefixes"] == ["RH", "Temp"]
    other = write(path.read_text().replace("S/N: 1", "S/N: 20417"))
    assert_reads(other, document, CLEAN[["temp"]], CLEAN.rh)

    init(write(table("x1,x2,power W\n", "{a},{b},{y}")), "power")
    renamed = write(table("x10,x2,power W\n", "{a},{b},{y}"))
    assert 'lacks the column "x1"' in attempt("features", "-c", "init.json", renamed).stderr
    assert 'no column "x1"' in refusal(renamed, "x1")
    assert "several start so: x10, x2" in refusal(renamed, "x")


def test_names_match_through_runs_of_blanks():
    document, _ = init(write(table("air temp,heater  power\n", "{a},{y}")), "heater power")
    other = write(table("air \u00a0 temp,heater power\n", "{a},{y}"))
    assert_reads(other, document, CLEAN[["temp"]], CLEAN.power)


def test_another_unit_is_never_read_as_the_same():
    init(INPUTS / "units-in-cells.csv", "power")
    mixed = write((INPUTS / "units-in-cells.csv").read_text().replace("609.7 W", "0.61 kW"))
    counts = meshfit_json("fit", "-c", "init.json", mixed, "-o", "model.json")
    assert (counts["accepted"], counts["rejected"]) == (47, 1)
    assert "mixes the units kW and W" in refusal(mixed, "power")


def test_on_and_off_are_numbers_unless_they_are_levels():
    rows = CLEAN.assign(
        pump=np.where(CLEAN.temp > 12, "ON", "off"), mode=np.where(CLEAN.rh > 60, "off", "heat")
    ).astype({"temp": object})
    rows.loc[3, "temp"], rows.loc[4, "temp"], rows.loc[5, "pump"] = "unknown", *["unavailable"] * 2
    rows[["temp", "mode", "pump"]].to_csv("rows.txt", index=False)
    document, said = init("rows.txt", "pump")
    assert "rejected" not in said
    assert document["model"]["inputs"].pop()["levels"] == ["heat", "off"]
    known = CLEAN.drop([3, 4, 5])
    assert_reads("rows.txt", document, known[["temp"]], known.temp > 12)


def readings_at(seconds):
    times = pd.Timestamp("2024-03-14") + pd.to_timedelta(seconds, unit="s")
    values = np.sin(np.asarray(seconds) / 9000).round(4)
    pd.DataFrame({"created_at": times, "field1": values}).to_csv("rows.txt", index=False)
    return "rows.txt"


def test_jitter_costs_no_row():
    jitter = np.random.default_rng(1).integers(-12, 13, 200)
    _, said = init(readings_at(60 * np.arange(200) + jitter), "field1", "--ahead", "1")
    assert "199 of 200 rows can be used" in said
    assert "uneven" not in said


@pytest.mark.parametrize("gaps", [None, [15, 15, 45, 50], [200, 900, 1700, 400, 1500]])
def test_uneven_steps_are_named_and_resampling_is_the_way_out(gaps, fleets):
    path = readings_at(np.cumsum(gaps * 20)) if gaps else INPUTS / "uneven-steps.csv"
    _, said = init(path, "field1", "--ahead", "1")
    assert "counts as a gap" in said
    step = said.split("Try --resample ")[1].split(",")[0]
    document, said = init(path, "field1", "--ahead", "1", "--resample", step)
    assert "uneven" not in said
    document["model"]["inputs"] = document["model"]["inputs"][:1]
    rows = pd.read_csv(path, index_col="created_at", parse_dates=True)
    means = rows.field1.resample(step.replace("m", "min")).mean().to_numpy()[:-1]
    model = assert_reads(path, document, means[:-1, None], means[1:])
    document["model"]["time"].pop("warm_start", None)
    assert_agent_agrees(fleets, path, document, model)
    answers = meshfit_json("predict", "--model", "model.json", path)["predictions"]
    intercept, slope = model["coefficients"][0]
    so_far = rows.field1.groupby(rows.index.floor(step.replace("m", "min"))).expanding().mean()
    np.testing.assert_allclose([a["field1"] for a in answers], intercept + slope * so_far)


@pytest.mark.parametrize(
    "text",
    [
        (INPUTS / "mixed-records.csv").read_text(),
        table("", '{{"coarse": {a}, "fine": {y}}}\n{{"volts": {b}}}\n{{"volts": {n}}}'),
        table("", "dust coarse={a},fine={y}\nbattery volts={b}\nbattery volts={n}"),
    ],
    ids=["csv", "json", "line protocol"],
)
def test_missing_values_count_among_the_rows_that_have_a_target(text):
    document, _ = init(write(text), "fine")
    assert [column["name"] for column in document["model"]["inputs"]] == ["coarse"]


@pytest.mark.parametrize("codes", [None, [-9999, -999], [-99.9, 6999, 32767]])
def test_every_sentinel_is_named_at_once(codes):
    extra = "".join(f"{code},500\n" * 3 for code in codes or [])
    path = write(table("probe,y\n", "{a},{y}", extra)) if codes else INPUTS / "two-sentinels.csv"
    _, said = init(path, "y")
    named = [float(line.split()[1]) for line in said.splitlines() if " a sentinel" in line]
    assert sorted(named) == (codes or [-127, 85])


@pytest.mark.parametrize("row", [None, "{a}e-5,{y}", "{b}e3,{y}"])
def test_fit_names_an_input_that_lacks_its_scaling(row):
    path = write(table("pressure,y\n", row)) if row else INPUTS / "unscaled.csv"
    advice = "pressure needs `center` and `scale`"
    assert advice in attempt("fit", "-c", INPUTS / "unscaled.fleet.json", path, "-o", "m").stderr
    init(path, "y")
    assert meshfit_json("fit", "-c", "init.json", path, "-o", "m")["warnings"] == []


def test_numbers_between_blanks_are_no_header():
    texts = [table("", "{t:%Y-%m-%d %H:%M} {a} {y}"), table("", "   {a}   {b}e0 -{y}")]
    for path in (INPUTS / "headerless-blanks.txt", write(texts[0], "a"), write(texts[1], "b")):
        assert "give the names with --columns" in refusal(path, "power")


def test_a_column_with_no_value_is_empty():
    for path in (
        INPUTS / "all-nan-column.csv",
        write(table("temp,spare,power\nAI1,AI2,AI3\n°C,V,W\n", "{a},,{y}"), "a"),
        write(table("time,temp,spare,power\nRTC,air,-,heater\n", "{t},{a},NAN,{y}"), "b"),
    ):
        answer = meshfit_json("init", path, "--target", "power", *QUICK, "-o", "init.json")
        assert {"name": "spare", "use": "left out", "reason": "empty"} in answer["columns"]
