"""Alarms on public data, with every default. Prints the figures in docs/performance.md."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import http, meshfit, meshfit_json

AIR = ["PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM", "PM2.5"]
TURBINE = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "CO", "NOX"]
FLOW = "Volume Flow RateRMS"


def write(parts, stem):
    files = [f"{stem}-{i:02}.csv" for i in range(len(parts))]
    for file, rows in zip(files, parts, strict=True):
        rows.to_csv(file, index=False)
    return files


def start(fleets, samples, target, name):
    meshfit("init", *write(samples, name), "--target", target, "-o", f"{name}-init.json")
    document = json.loads(Path(f"{name}-init.json").read_text())
    return fleets(document, len(samples), f"{name}.json").start()


def post(fleet, agent, rows, path="/v1/rows"):
    status, body = http(fleet.url(agent, path), rows.to_csv(index=False).encode())
    assert status == 200, body
    return json.loads(body)


def alarms(fleet, agent, rows):
    answers = post(fleet, agent, rows, "/v1/rows?predict=true&alarm=true")["predictions"]
    return np.array([answer["alarm"] for answer in answers])


def withheld_share(fleet):
    fleet.wait(600)
    reports = [fleet.get(agent, "/v1/status") for agent in fleet.ids]
    return sum(r["withheld"] for r in reports) / sum(r["rows"] for r in reports)


def stations(data):
    for file in sorted(data.glob("beijing/*.gz")):
        rows = pd.read_csv(file)
        time = pd.to_datetime(rows[["year", "month", "day", "hour"]])
        yield rows[AIR].assign(time=time.dt.strftime("%Y-%m-%dT%H:%M:%SZ"))


def turbines(data):
    files = sorted(data.glob("gasturbine/*.gz"))
    return [pd.read_csv(file, names=TURBINE).drop(columns="CO") for file in files]


def test_pump_faults(data, fleets):
    raised, labels = [], []
    for file in sorted(set(data.glob("skab/*.gz")) - set(data.glob("skab/anomaly-free*"))):
        run = pd.read_csv(file, sep=";")
        rows = run.drop(columns=["anomaly", "changepoint"])
        fleet = start(fleets, [rows[:400]], FLOW, file.name.split(".")[0])
        post(fleet, "a0", rows[:400])
        raised.append(alarms(fleet, "a0", rows[400:]))
        labels.append(run.anomaly[400:].to_numpy() > 0)
        fleet.stop()
    alarm, fault = np.concatenate(raised), np.concatenate(labels)
    f1, false = 2 * (alarm & fault).sum() / (alarm.sum() + fault.sum()), alarm[~fault].mean()
    print(f"SKAB, {len(raised)} runs: F1 {f1:.3f} at {false:.1%} false alarms")
    assert f1 >= 0.8
    assert false <= 0.135


def hours_without(rows):
    """For how many rows the input that has been missing longest has been so."""
    missing = rows[AIR[:-1]].isna()
    return missing.apply(lambda column: column.groupby((~column).cumsum()).cumsum()).max(axis=1)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_clean_years_of_air_quality(data, fleets, has_gaps):
    parts = [rows if has_gaps else rows.dropna() for rows in stations(data)]
    fleet = start(fleets, [rows[rows.time < "2013-04"] for rows in parts], "PM2.5", "air")
    raised = {agent: [] for agent in fleet.ids}
    for first in range(0, 35064, 2000):
        for agent, rows in zip(fleet.ids, parts, strict=True):
            raised[agent].extend(alarms(fleet, agent, rows.loc[first : first + 1999]))
    alarm, share = np.concatenate(list(raised.values())), withheld_share(fleet)
    is_out = np.concatenate([hours_without(rows) >= 4 * 24 for rows in parts])
    print(f"Beijing, gaps {has_gaps}: in alarm {alarm.mean():.2%}, withheld {share:.3%}")
    print(f"{is_out.mean():.2%} of hours are in outages; of the rest, {alarm[~is_out].mean():.2%}")
    assert share < 0.01
    assert alarm[~is_out].mean() < 0.01
    if has_gaps:
        assert alarm[is_out].mean() > 0.5
        assert alarm[1:][is_out[:-1] & ~is_out[1:]].mean() < 0.1  # it ends with the outage
        if alarm.mean() >= 0.01:
            pytest.xfail("1.9% of all hours: in 2.2%, an analyser has been off for four days")
    assert alarm.mean() < 0.01


@pytest.mark.parametrize("is_fleet", [True, False])
def test_clean_years_of_a_gas_turbine(data, fleets, is_fleet):
    parts = turbines(data) if is_fleet else [pd.concat(turbines(data))]
    fleet = start(fleets, parts, "NOX", "turbine")
    raised = [alarms(fleet, *pair) for pair in zip(fleet.ids, parts, strict=True)]
    in_alarm, share = np.concatenate(raised).mean(), withheld_share(fleet)
    print(f"turbine, {len(parts)} agents: in alarm {in_alarm:.2%}, withheld {share:.3%}")
    assert share < 0.01


@pytest.mark.parametrize("gain", [0, 10])
def test_a_station_that_is_wrong_for_120_days(data, fleets, gain):
    parts = [rows[:12000].dropna() for rows in list(stations(data))[:5]]
    fleet = start(fleets, [rows[:720] for rows in parts], "PM2.5", "air")
    for agent, rows in zip(fleet.ids[1:], parts[1:], strict=True):
        post(fleet, agent, rows)
    is_wrong = (parts[0].index >= 5000) & (parts[0].index < 5000 + 120 * 24)
    parts[0].loc[is_wrong, "PM2.5"] *= gain
    raised = alarms(fleet, "a0", parts[0])
    print(
        f"gain {gain}: {raised[is_wrong].mean():.1%} in alarm, {raised[~is_wrong].mean():.1%} else"
    )
    assert raised[is_wrong].mean() > 0.8
    assert withheld_share(fleet) * sum(map(len, parts)) > 0.9 * is_wrong.sum()


def test_run_withholds_the_same_rows_every_time(data):
    parts = turbines(data)
    for rows in parts[:4]:
        rows.loc[2500:, "NOX"] += 60
    parts[1].loc[5000:, "NOX"] *= 3
    files = write(parts, "year")
    answers = [meshfit_json("run", *files, "--target", "NOX") for _ in range(3)]
    said = [[text for text in answer["warnings"] if "withheld" in text] for answer in answers]
    print(said[0])
    assert said[0]
    assert said == [said[0]] * 3
