"""Each habit of loggers and exports, in a reported file and in others, however it is spelled."""

import csv
import io
import json
import math
import random
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from support.fleet import BIN, ROOT, http, meshfit, meshfit_json

INPUTS = ROOT / "tests" / "fixtures" / "inputs"
QUICK = ["--features", "linear", "--hac-lags", "0", "--agents", "1"]
FORECAST = "--target power --ahead 1"
START = datetime(2025, 3, 3, tzinfo=UTC)
HOUR = timedelta(hours=1)


class Case(NamedTuple):
    text: str
    flags: str
    rows: int
    start: str = ""  # in UTC
    rmse: float = float("inf")


def reported(name):
    return (INPUTS / f"{name}.csv").read_text()


def log(header, stamp, times):
    noise = random.Random(1)
    lines = (f"{stamp(t)},{noise.uniform(0, 9):.1f},{noise.randrange(900)}\n" for t in times)
    return f"{header},temp,power\n" + "".join(lines)


def every(step, count, start=START, zone=UTC):
    return [(start + i * step).astimezone(zone) for i in range(count)]


def written(form):
    return lambda t: t.strftime(form)


def months(count):
    return [datetime(2015 + i // 12, 1 + i % 12, 1, tzinfo=UTC) for i in range(count)]


def around_a_change(zone, start):
    return every(HOUR, 400, datetime(*start, tzinfo=UTC), ZoneInfo(zone))


def by_the_clock(times, stamp):
    """The load follows the local hour exactly, as one cycle a day."""
    lines = (f"{stamp(t)},{100 * math.sin(t.hour * math.pi / 12):.4f}\n" for t in times)
    return "time,load\n" + "".join(lines)


def with_setting(values, seed):
    """Time, outdoor, the setting if it has just changed, and a power that is exactly theirs."""
    noise = random.Random(seed)
    level, left = 0, 0
    for t in every(HOUR / 4, 400):
        has_changed = left == 0
        if has_changed:
            level, left = (
                (level + noise.randrange(1, len(values))) % len(values),
                noise.randrange(4, 40),
            )
        left -= 1
        outdoor = round(noise.uniform(0, 9), 1)
        setting = values[level] if has_changed else ""
        yield f"{t:%Y-%m-%d %H:%M}", outdoor, setting, round(100 * level - 10 * outdoor, 1)


def wide(records):
    return "time,outdoor,mode,power\n" + "".join(",".join(map(str, r)) + "\n" for r in records)


def long(records, by_name):
    names = ("outdoor", "mode", "power")
    lines = [(n, v, r[0]) for r in records for n, v in zip(names, r[1:], strict=True) if v != ""]
    lines.sort(key=lambda line: line[0] if by_name else "")
    return "name,value,time\n" + "".join(",".join(map(str, line)) + "\n" for line in lines)


def with_ids(name, ids, in_turns):
    noise = random.Random(2)
    rows = [(k, t, noise.randrange(99)) for k in range(len(ids)) for t in every(HOUR, 80)]
    rows.sort(key=lambda row: row[in_turns])
    lines = (f"{ids[k]},{t:%Y-%m-%d %H:%M},{s},{s + 40 * (k * 7 % 3)}\n" for k, t, s in rows)
    return f"{name},time,steps,kcal\n" + "".join(lines)


def resent(order):
    header, *lines = log("time", written("%Y-%m-%d %H:%M"), every(HOUR, 300)).splitlines(True)
    return header + "".join(order(lines))


def ending(date, clock):
    """Midnight has the date of the day before."""
    return lambda t: (t - timedelta(seconds=1)).strftime(date) + clock(t)


HALVES = every(HOUR / 2, 300, START + HOUR / 2)
HOURS = every(HOUR, 300)
ENDS = every(HOUR, 300, START + HOUR)
MIDNIGHT, ONE = "2025-03-03 00:00", "2025-03-03 01:00"
LAGS, HOURLY = f"{FORECAST} --lags 1,23", "--target load --derive hour"
NEW_YORK, SYDNEY = (
    around_a_change("America/New_York", (2025, 10, 25)),
    around_a_change("Australia/Sydney", (2025, 3, 30)),
)
SETPOINTS, MODES = [18, 19, 20, 21], ["away", "eco", "home"]
NAIVE = written("%Y-%m-%d %H:%M")

KINDS = {
    "join-on-change": [
        Case(reported("join-on-change"), "--target sensor.heat", 330, rmse=30),
        Case(long(with_setting(SETPOINTS, 1), True), "--target power", 400, rmse=1),
        Case(long(with_setting(MODES, 2), False), "--target power --join 60s", 400, rmse=1),
    ],
    "sparse-on-change": [
        Case(reported("sparse-on-change"), "--target power", 700, rmse=30),
        Case(wide(with_setting([0.5, 1.5, 2.5], 3)), "--target power", 400, rmse=1),
        Case(wide(with_setting(["off", "on"], 4)), "--target power", 400, rmse=1),
    ],
    "local-hour": [
        Case(reported("local-hour"), HOURLY, 816, "2024-10-09 22:00"),
        Case(by_the_clock(NEW_YORK, written("%Y-%m-%d %H:%M:%S%z")), HOURLY, 400, rmse=0.1),
        Case(by_the_clock(SYDNEY, written("%Y-%m-%d %H:%M %Z")), HOURLY, 400, rmse=0.1),
        Case(
            by_the_clock(SYDNEY, lambda t: int(t.timestamp())),
            f"{HOURLY} --time-zone Australia/Sydney",
            400,
            rmse=0.1,
        ),
    ],
    "year-first": [
        Case(reported("year-first"), f"{FORECAST} --derive hour", 239, "2024-01-13 00:00"),
        Case(log("time", written("%y-%m-%d %H:%M"), HOURS), FORECAST, 299, MIDNIGHT),
        Case(log("date,clock", written("%y.%m.%d,%H:%M"), HOURS), FORECAST, 299, MIDNIGHT),
        Case(log("time", written("%d/%m/%y %H:%M"), HOURS), FORECAST, 299, MIDNIGHT),
    ],
    "id-as-time": [
        Case(reported("id-as-time"), "--target kcal", 600, rmse=4),
        Case(
            with_ids("user", [1503960366, 1624580081, 1844505072], 0), "--target kcal", 240, rmse=4
        ),
        Case(with_ids("meterId", [20240301, 20240302, 20240303], 1), "--target kcal", 240, rmse=4),
    ],
    "resent-rows": [
        Case(reported("resent-rows"), LAGS, 576),
        Case(resent(lambda lines: [line for line in lines for _ in "12"]), LAGS, 276),
        Case(resent(lambda lines: lines[:200] + lines[:250] + lines[240:]), LAGS, 276),
    ],
    "daily-step-back": [
        Case(reported("daily-step-back"), "--target power --ahead 96", 576),
        Case(log("time", ending("%Y-%m-%d ", written("%H:%M")), HALVES), FORECAST, 299),
        Case(log("date,time", ending("%Y-%m-%d,", written("%I:%M %p")), ENDS), FORECAST, 299, ONE),
    ],
    "hour-ending": [
        Case(reported("hour-ending"), f"{FORECAST} --derive hour", 239, "2024-01-13 01:00"),
        Case(
            log("Day,HE", ending("%Y-%m-%d,", lambda t: str(t.hour or 24)), ENDS),
            FORECAST,
            299,
            ONE,
        ),
        Case(
            log("Date,Hour Ending", ending("%Y-%m-%d,", lambda t: f"{t.hour or 24:02}:00"), ENDS),
            FORECAST,
            299,
            ONE,
        ),
    ],
    "serial-date": [
        Case(
            log("Date", lambda t: f"{t.timestamp() / 86400 + 25569:.6f}", HOURS),
            FORECAST,
            299,
            MIDNIGHT,
        ),
        Case(
            log("Date,Hour", lambda t: f"{int(t.timestamp()) // 86400 + 25569},{t.hour}", HOURS),
            FORECAST,
            299,
            MIDNIGHT,
        ),
    ],
    "zone-name": [
        Case(reported("zone-name"), FORECAST, 239, "2024-10-21 22:00"),
        Case(
            log("time", written("%Y-%m-%d %H:%M %Z"), NEW_YORK), FORECAST, 399, "2025-10-25 00:00"
        ),
        Case(
            log("time", NAIVE, SYDNEY),
            f"{FORECAST} --time-zone Australia/Sydney",
            399,
            "2025-03-30 00:00",
        ),
        Case(
            log("time", written("%Y-%m-%d %H:%M America/New_York"), NEW_YORK),
            FORECAST,
            399,
            "2025-10-25 00:00",
        ),
    ],
    "year-month": [
        Case(reported("year-month"), "--target gas --ahead 1 --derive season", 119, "2012-01-01"),
        *(
            Case(log(header, written(form), months(60)), FORECAST, 59, "2015-01-01")
            for header, form in [("month", "%b %Y"), ("Year,Month", "%Y,%m"), ("period", "%Y%m")]
        ),
    ],
    "day-of-year": [
        Case(reported("day-of-year"), f"{FORECAST} --derive hour", 239, "2024-01-13 00:00"),
        Case(
            log("year,Julian day,time", written("%Y,%j,%H%M"), HALVES),
            FORECAST,
            299,
            "2025-03-03 00:30",
        ),
        Case(log("time", written("%Y-%jT%H:%M"), HOURS), FORECAST, 299, MIDNIGHT),
    ],
    "header-lines": [
        Case(
            log("Plant 7\nDate,Time", written(form), HOURS).replace("power\n", f"power\n{units}\n"),
            FORECAST,
            299,
            MIDNIGHT,
        )
        for form, units in [
            ("%d.%m.%y,%H:%M", "dd.mm.yy,hh:mm,°C,W"),
            ("%d.%m.%y,%H.%M.%S", ",,°C,W\n,,Avg,Avg"),
            ("%d/%m/%y,%H:%M", "[d],[h],[°C],[W]"),
        ]
    ],
}


def respelled(text, separator, change_cell, change_name):
    out = io.StringIO()
    for i, cells in enumerate(csv.reader(io.StringIO(text))):
        change = change_cell if i else change_name
        csv.writer(out, delimiter=separator).writerow(map(change, cells))
    return out.getvalue()


def dated(form):
    def change(found):
        return datetime.fromisoformat(found[0]).strftime(form)

    return lambda cell: re.sub(r"^\d{4}-\d\d-\d\d", change, cell)


def german(cell):
    return re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", dated("%d.%m.%Y")(cell))


def lower_but_zones(cell):
    return cell if "/New" in cell else cell.lower()


SPELLINGS = [
    (",", str, str),
    (";", german, str.upper),
    ("\t", dated("%d %b %Y"), str.lower),
    ("|", lambda cell: lower_but_zones(dated("%Y/%m/%d")(cell)), str.title),
]


def init(text, flags):
    """What init answers, and what it says."""
    Path("rows.csv").write_text(text)
    words = [BIN / "meshfit", "init", "rows.csv", *flags.split(), *QUICK, "--json", "-o", "f.json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    Path("f.json").rename("fleet.json")
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(c, id=f"{kind}-{i}")
        for kind, cases in KINDS.items()
        for i, c in enumerate(cases)
    ],
)
def test_a_habit_is_read_rightly_in_every_spelling(case):
    for spelling in SPELLINGS:
        answer, said = init(respelled(case.text, *spelling), case.flags)
        assert answer["rows"] == case.rows, said
        assert f"starts at {case.start}" in said
        assert answer["rmse"]["model"] <= case.rmse
        assert not re.search("uneven|24 devices", said)


@pytest.mark.parametrize(
    ("name", "flags", "rows", "rmse"),
    [
        ("join-on-change", "--target sensor.heat", 315, 30),
        ("sparse-on-change", "--target power", 665, 30),
        ("local-hour", HOURLY, 816, 50),
        ("id-as-time", "--target kcal", 600, 4),
    ],
)
def test_a_fleet_learns_a_reported_file(name, flags, rows, rmse):
    result = meshfit_json("run", INPUTS / f"{name}.csv", *flags.split())
    assert result["rows"] + result["test_rows"] >= rows
    assert result["rmse"]["fleet"] <= rmse


def test_a_patchy_or_slow_sensor_is_no_setting():
    noise = random.Random(5)
    lines = (
        f"{t:%Y-%m-%d %H:%M},{noise.random():.3f},"
        f"{f'{noise.random():.3f}' if noise.random() < 0.4 else ''},"
        f"{'' if i % 6 else noise.randrange(99)},{noise.random():.3f}\n"
        for i, t in enumerate(HOURS)
    )
    init("time,x,patchy,slow,y\n" + "".join(lines), "--target y")
    assert "on_change" not in Path("fleet.json").read_text()


def test_many_lost_rows_are_explained():
    times = [t for i, t in enumerate(HOURS) if i % 40 != 39]
    _, said = init(log("time", NAIVE, times), LAGS)
    assert re.search(r"rows cannot be used: .*time: 7 after a gap", said)


def test_a_kept_column_still_matches_its_prefix():
    text = log("time", NAIVE, HOURS).replace("temp", "temp (S/N 17)")
    init(text, "--target power --inputs temp")
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    kept = meshfit("predict", "-m", "model.json", "--keep", "temp (S/N 17)", "rows.csv")
    plain = meshfit("predict", "-m", "model.json", "rows.csv")
    assert [line.split(",")[1] for line in kept.splitlines()] == plain.splitlines()


def test_run_deals_no_repeat_to_another_agent_or_to_the_test():
    Path("rows.csv").write_text(resent(lambda lines: lines + lines))
    result = meshfit_json("run", "rows.csv", "--target", "power", "--features", "linear")
    assert (result["rows"], result["test_rows"], result["skipped"]) == (240, 60, 300)


def test_status_explains_many_lost_rows_but_not_repeats_or_questions(fleets):
    init(log("time", NAIVE, HOURS), "--target power")
    fleet = fleets(json.loads(Path("fleet.json").read_text()), path="agent.json").start("a0")

    def warnings_after(text):
        assert http(fleet.url("a0", "/v1/rows"), text.encode())[0] == 200
        return str(fleet.get("a0", "/v1/status")["warnings"])

    rows = Path("rows.csv").read_text()
    questions = re.sub(r"\d+$", "", rows, flags=re.MULTILINE)
    assert "cannot be used" not in warnings_after(rows + rows + questions)
    faulty = "time,temp,power\n2025-01-01,1,1\n" + "2025-01-02,ERR,1\n" * 50
    assert re.search("50 of 351 rows cannot be used: .*temp: 50 malformed", warnings_after(faulty))
