"""A fleet that starts from nothing, and renews its model from rows that stay at home."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import http, meshfit, meshfit_json, wait_until

SHIFTS = {"day": 0.0, "night": 1.0, "storm": -3.0}


def table(seed, count, shifts=("day", "night"), span=2.0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({name: rng.uniform(-span, span, count).round(3) for name in ("a", "b")})
    rows["shift"] = rng.choice(shifts, count)
    truth = np.sin(2 * rows.a) + rows.b + rows["shift"].map(SHIFTS)
    return rows.assign(y=(truth + rng.normal(0, 0.05, count)).round(3))


def post(fleet, agent, rows, path="/v1/rows"):
    status, body = http(fleet.url(agent, path), rows.to_csv(index=False).encode())
    assert status == 200, body
    return json.loads(body)


def predict(fleet, agent, rows, target="y"):
    answers = post(fleet, agent, rows.drop(columns="y"), "/v1/predict?trust=true")["predictions"]
    return np.array([answer[target] for answer in answers])


def rmse(fleet, agent, rows):
    return np.sqrt(np.mean((predict(fleet, agent, rows) - rows.y) ** 2))


def status(fleet, agent="a0"):
    return fleet.get(agent, "/v1/status")


def versions(fleet):
    return {status(fleet, agent)["version"] for agent in fleet.ids}


@pytest.fixture
def bare(fleets):
    def start(count, *flags, target="y", **sections):
        meshfit("init", "--target", target, "--agents", count, "-o", "made.json", *flags)
        document = json.loads(Path("made.json").read_text())
        return fleets(
            {k: document[k] for k in ("model", "learning") if k in document} | sections, count
        ).start()

    return start


def test_a_fleet_finds_its_columns_and_grows_its_model_without_a_coordinator(bare):
    fleet = bare(3)
    fleet.stop(None)
    for seed, agent in enumerate(fleet.ids):
        assert post(fleet, agent, table(seed, 40))["accepted"] == 40
    wait_until(lambda: all(status(fleet, agent)["model_rows"] for agent in fleet.ids))
    fresh = table(99, 500)
    first = rmse(fleet, "a1", fresh)
    assert first < 0.85  # a straight line misses by 0.68, and the mean by 1.45
    taken = wait_until(lambda: status(fleet)["renewal"]["last"])["columns"]
    assert {column["name"] for column in taken} >= {"a", "b", "shift"}

    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, table(10 + seed, 1500))
    fleet.start(None).wait()
    assert len(versions(fleet)) == 1
    assert [status(fleet, agent)["rows"] for agent in fleet.ids] == [1540] * 3
    assert rmse(fleet, "a1", fresh) < 0.1


def test_a_new_level_is_answered_and_doubted_and_then_learned(bare):
    fleet = bare(2)
    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, table(seed, 1000))
    fleet.wait()
    storms = table(7, 300, ["storm"])
    assert "ok" not in predict(fleet, "a1", storms, "trust")
    assert np.isfinite(predict(fleet, "a1", storms)).all()
    post(fleet, "a0", table(8, 600, ["storm"]))
    wait_until(lambda: rmse(fleet, "a1", storms) < 0.3)
    fleet.wait()
    assert status(fleet)["rows"] == 1600
    assert status(fleet)["renewal"]["last"]["rows"] == 2600  # none was left out as a fault


def test_rows_of_a_new_class_are_kept_until_a_version_can_learn_them(bare):
    def labelled(seed, count, labels):
        rows = table(seed, count)
        return rows.assign(y=np.where(rows.a > 0, *labels), b=rows.b + 9 * ("far" in labels))

    fleet = bare(1)
    post(fleet, "a0", labelled(1, 400, ["high", "low"]))
    fleet.wait()
    labelled(2, 100, ["far", "far"]).to_csv("new.csv", index=False)
    fed = meshfit_json("feed", "-c", fleet.path, "--agent", "a0", "new.csv")
    assert (fed["held"], fed["rejected"], fed["errors"]) == (100, 0, [])
    wait_until(lambda: status(fleet)["rows"] == 500)
    fleet.wait()
    assert "unseen" not in meshfit("status", "-c", fleet.path)
    assert set(predict(fleet, "a0", labelled(3, 20, ["far", "far"]))) == {"far"}


def test_an_agent_that_was_down_follows_a_renewal_that_the_owner_asked_for(bare):
    fleet = bare(3, "--features", "linear")
    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, table(seed, 1000))
    fleet.wait()
    written = fleet.path.read_text()
    fleet.stop("a0", how=signal.SIGKILL)
    report = meshfit_json("retune", "-c", fleet.path, "--features", "auto")
    assert (report["outcome"], report["agents"], report["rows"]) == ("renewed", 2, 2000)
    fleet.start("a0").wait()
    assert versions(fleet) == {report["version"]}
    assert status(fleet)["model_rows"] == 3000
    assert rmse(fleet, "a0", table(99, 500)) < 0.1
    assert fleet.path.read_text() == written


def test_a_version_that_loses_its_trial_does_not_take_over(bare):
    fleet = bare(2)
    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, table(seed, 1000))
    fleet.wait()
    before = versions(fleet)
    assert meshfit_json("retune", "-c", fleet.path, "--features", "linear")["outcome"] == "kept"
    assert versions(fleet) == before


def test_an_agent_that_is_cut_off_does_not_shape_the_model_for_all(bare):
    fleet = bare(3)
    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, table(seed, 200))
    fleet.wait()
    fleet.stop("a1", "a2")
    with pytest.raises(AssertionError, match="under half of the fleet's rows"):
        meshfit("retune", "-c", fleet.path)


def recipe(fleet):
    return fleet.get("a0", "/v1/recipe")


def test_a_rebuild_for_a_setting_keeps_what_renewals_have_made(bare):
    fleet = bare(1, "--features", "linear")
    post(fleet, "a0", table(1, 200))
    fleet.wait()
    made = recipe(fleet)
    fleet.document["learning"]["renew"] = False
    fleet.save()
    meshfit("rebuild", "-c", fleet.path)
    kept = recipe(fleet)
    assert kept["version"] == made["version"] + 1
    assert kept["model"] == made["model"]
    assert kept["learning"] == made["learning"] | {"renew": False}


def test_a_limit_that_is_declared_after_a_renewal_holds_through_the_next(bare):
    fleet = bare(1, "--features", "linear")
    post(fleet, "a0", table(1, 200))
    fleet.wait()
    fleet.stop("a0")
    fleet.document["model"]["targets"][0]["max"] = 5
    fleet.save()
    fleet.start("a0")
    assert post(fleet, "a0", table(2, 2).assign(y=[0, 5.5]))["accepted"] == 1
    version = recipe(fleet)["version"]
    assert meshfit_json("retune", "-c", fleet.path, "--features", "auto")["version"] > version
    assert recipe(fleet)["model"]["targets"][0]["max"] == 5


def outgrow_the_log(fleet):
    for seed in range(8):
        post(fleet, "a0", table(seed, 500))
    fleet.wait()
    fleet.stop("a0")  # which trims the log
    fleet.start("a0")


def test_a_fleet_still_renews_after_a_version_that_lacks_the_oldest_rows(bare):
    fleet = bare(1, "--features", "linear", storage={"keep_bytes": 40000})
    outgrow_the_log(fleet)
    meshfit("retune", "-c", fleet.path, "--features", "auto", "--count", 32)
    fleet.wait()
    assert status(fleet)["rows"] < 3000
    post(fleet, "a0", table(8, 600, ["storm"]))
    wait_until(lambda: "storm" in json.dumps(recipe(fleet)["model"]), timeout=30)


def test_an_old_fleet_file_does_not_remove_a_model_that_cannot_be_learned_again(bare):
    fleet = bare(1, "--features", "linear", storage={"keep_bytes": 40000})
    old = Path("old.json")
    old.write_text(fleet.path.read_text())
    table(9, 100).to_csv("sample.csv", index=False)
    flags = ["--target", "b", "--features", "linear"]  # which never renew, and so keep every row
    meshfit("model", "add", "other", "-c", fleet.path, "sample.csv", *flags)
    meshfit("apply", "-c", fleet.path)
    outgrow_the_log(fleet)
    with pytest.raises(AssertionError, match=r"(?s)other has learned \d+ rows.*add --yes"):
        meshfit("apply", "-c", old)
    assert status(fleet)["models"] == ["default", "other"]
    meshfit("apply", "-c", old, "--yes")
    assert status(fleet)["models"] == ["default"]


def test_a_model_without_inputs_needs_kept_rows(fleets):
    fleet = fleets({"model": {"targets": [{"name": "y"}]}, "storage": {"keep_bytes": 0}}, 1)
    with pytest.raises(AssertionError, match=r"storage\.keep_bytes: must be above 0"):
        meshfit("model", "list", "-c", fleet.path)


def test_alarms_are_answered_from_the_first_row(bare):
    answer = post(bare(1), "a0", table(1, 3), "/v1/rows?predict=true&alarm=true")
    assert answer["predictions"] == [{"y": None, "alarm": False}] * 3


def test_rows_that_the_model_never_used_do_not_stand_in_the_way_of_a_rebuild(bare):
    fleet = bare(1, "--features", "linear")
    post(fleet, "a0", table(1, 3)[["a"]].rename(columns={"a": "stray"}))
    post(fleet, "a0", table(2, 200))
    fleet.wait()
    assert status(fleet)["rows"] == 200
    fleet.document["model"]["inputs"] = [{"name": "a"}, {"name": "b"}]
    fleet.save()
    meshfit("rebuild", "-c", fleet.path)
    fleet.wait()
    assert status(fleet)["rows"] == 200


def test_a_further_model_needs_no_sample(bare):
    fleet = bare(1, "--features", "linear")
    post(fleet, "a0", table(1, 200))
    meshfit("model", "add", "other", "-c", fleet.path, "--target", "b", "--features", "linear")
    meshfit("apply", "-c", fleet.path)
    fleet.wait()
    assert fleet.get("a0", "/v1/status?model=other")["rows"] == 200


def test_a_fleet_without_a_model_gives_no_number_and_says_what_it_waits_for(bare):
    fleet = bare(2)
    post(fleet, "a0", table(1, 10))
    answer = post(fleet, "a0", table(2, 2).drop(columns="y"), "/v1/predict?level=0.9")
    assert answer["predictions"] == [None, None]
    assert "no model yet" in answer["warning"]
    for command in ("wait", "status"):
        headline = meshfit(command, "-c", fleet.path).splitlines()[0]
        assert headline == "No model yet: it waits for 24 rows with y at one agent."
    with pytest.raises(AssertionError, match="no model yet: .* 24 rows"):
        meshfit("export", "-c", fleet.path, "--agent", "a0", "-o", "model.json")
    table(3, 200).to_csv("rows.csv", index=False)
    for words in (["fit", "-o", "model.json"], ["features"]):
        with pytest.raises(AssertionError, match=r"`meshfit export`.*`meshfit init FILE\.\.\.`"):
            meshfit(*words, "-c", fleet.path, "rows.csv")
    post(fleet, "a0", table(3, 200))
    assert meshfit("wait", "-c", fleet.path).startswith("Converged")


def region(seed, count, middle):
    """The middle site has a bump that the others do not see."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": middle + rng.uniform(-1, 1, count), "b": rng.normal(size=count)})
    bump = 3 * np.maximum(1 - rows.a.abs(), 0)
    return rows.assign(y=bump + rows.b + rng.normal(0, 0.05, count)).round(3)


def three_regions(bare, method):
    parts = [region(seed, 600, middle) for seed, middle in enumerate((-2, 2, 0))]
    pd.concat(parts).sample(frac=1, random_state=0).to_csv("sample.csv", index=False)
    fleet = bare(3, "sample.csv", "--method", method, "--features", "auto", "--count", 32)
    for agent, rows in zip(fleet.ids, parts, strict=True):
        post(fleet, agent, rows)
    fleet.wait()
    return fleet


def middle_error(fleet):
    rows = region(9, 300, 0)
    answers = post(fleet, "a0", rows.drop(columns="y"), "/v1/predict?personal=false")
    return np.sqrt(np.mean((pd.DataFrame(answers["predictions"]).y - rows.y) ** 2))


def test_an_agent_serves_the_curves_that_only_others_have_seen(bare):
    """A straight line is right on all of a0's own rows, and misses the bump by 1.8."""
    fleet = bare(3)
    for turn in range(4):
        for site, middle in enumerate((-2, 2, 0)):
            post(fleet, fleet.ids[site], region(site + 10 * turn, 400, middle))
        fleet.wait()
    assert rmse(fleet, "a0", region(99, 300, -2)) < 0.07
    assert rmse(fleet, "a0", region(99, 300, 0)) < 0.9


def retire_the_last(fleet):
    fleet.stop("a2")
    meshfit("agent", "retire", "a2", "-c", fleet.path)
    meshfit("apply", "-c", fleet.path)
    fleet.reload()


@pytest.mark.parametrize("method", ["admm", "exact"])
@pytest.mark.parametrize("is_retired", [True, False])
def test_a_renewal_waits_for_an_agent_whose_rows_it_would_lose(bare, method, is_retired):
    fleet = three_regions(bare, method)
    made = versions(fleet)
    assert middle_error(fleet) < 0.3
    if is_retired:
        retire_the_last(fleet)
    else:
        fleet.stop("a2")
    ended = status(fleet)["renewal"]["ended"]
    post(fleet, "a0", region(3, 3000, -2))
    post(fleet, "a1", region(4, 3000, 2))

    def is_decided():
        shown = status(fleet)
        is_renewed = shown["renewal"]["ended"] > ended and not shown["rebuild"]
        return is_renewed or (shown["renewal"]["state"] == "waiting" and shown["model_rows"] > 7000)

    wait_until(is_decided)
    assert {status(fleet)["version"]} == made
    wait_until(lambda: middle_error(fleet) < 0.3)
    wait_until(lambda: "`meshfit forget`" in meshfit("status", "-c", fleet.path))
    if is_retired:
        meshfit("forget", "a2", "-c", fleet.path, "--yes")
    else:
        fleet.start("a2")
    wait_until(lambda: status(fleet)["renewal"]["ended"] > ended)
    fleet.wait()
    assert status(fleet)["model_rows"] == (7200 if is_retired else 7800)


def shared_rows(fleet):
    """The last agent has no rows, so its model is the fleet's."""
    fleet.wait()
    return fleet.get(fleet.ids[-1], "/v1/model")["rows"]


@pytest.mark.parametrize(
    ("target", "batches"), [("y", (0.9, 0.9, 0.9)), ("y>0.5", (0.9, 0.9, 0.9)), ("y", (9, 9, 0))]
)
def test_a_renewal_keeps_the_rows_that_were_shared(bare, target, batches):
    fleet = bare(4, target=target)
    for seed in range(3):
        post(fleet, f"a{seed}", table(seed, 160, span=4))
    fleet.wait()
    meshfit("retune", "-c", fleet.path)
    assert shared_rows(fleet) == 480
    batch = 2 * np.size(fleet.get("a0", "/v1/model")["coefficients"])
    for seed in np.flatnonzero(batches):
        post(fleet, f"a{seed}", table(3 + seed, int(batches[seed] * batch), span=4))
    fleet.wait()
    meshfit("retune", "-c", fleet.path)
    assert shared_rows(fleet) >= 480 + batch * sum(map(int, batches))


def test_a_version_that_is_too_large_for_an_agents_batch_waits_for_the_owner(bare):
    fleet = bare(3, "--features", "linear")
    post(fleet, "a0", table(1, 400))
    post(fleet, "a1", table(2, 40))
    assert shared_rows(fleet) == 440
    levels = [f"crew {number}" for number in range(20)]
    post(fleet, "a0", table(3, 1000).assign(shift=levels * 50))
    assert shared_rows(fleet) == 1440
    assert "has shared 40 would drop out" in meshfit("status", "-c", fleet.path)
    meshfit("retune", "-c", fleet.path)
    assert shared_rows(fleet) == 1400


def test_commands_ask_before_a_new_version_loses_a_retired_agent(bare):
    fleet = three_regions(bare, "admm")
    retire_the_last(fleet)
    fleet.wait()
    fleet.document["model"]["features"] = {"kind": "linear"}
    Path("edited.json").write_text(json.dumps(fleet.document))
    for words in (["retune", "-c", fleet.path], ["rebuild", "-c", "edited.json"]):
        with pytest.raises(AssertionError, match=r"(?s)rows of retired.*add --yes"):
            meshfit(*words)
    assert meshfit_json("retune", "-c", fleet.path, "--yes")["agents"] == 2


def test_a_setting_outlasts_the_renewal_of_an_agent_that_has_not_restarted_yet(bare):
    fleet = bare(2, "--features", "linear")
    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, table(seed, 500))
    fleet.wait()
    fleet.stop("a1")
    fleet.document["model"]["targets"][0]["max"] = 5
    fleet.save()
    fleet.start("a1").wait()
    report = meshfit_json("retune", "-c", fleet.path, "--features", "auto", "--count", 32)
    fleet.wait()
    assert (report["outcome"], versions(fleet)) == ("renewed", {report["version"]})
    assert post(fleet, "a1", table(2, 2).assign(y=[0, 5.5]))["accepted"] == 1


def test_a_model_is_removed_only_when_asked_and_leaves_nothing_to_its_namesake(bare):
    fleet = bare(2, "--features", "linear")
    old = Path("old.json")
    old.write_text(fleet.path.read_text())
    post(fleet, "a0", table(1, 200))
    meshfit("model", "add", "other", "-c", fleet.path, "--target", "b", "--features", "linear")
    meshfit("apply", "-c", fleet.path)
    fleet.wait()
    assert fleet.get("a1", "/v1/status?model=other")["renewal"]["ended"] > 0
    with pytest.raises(AssertionError, match=r"(?s)remove the model other.*add --yes"):
        meshfit("apply", "-c", old)
    assert status(fleet)["models"] == ["default", "other"]

    meshfit("apply", "-c", old, "--yes")
    table(9, 100).to_csv("sample.csv", index=False)
    meshfit(
        "model", "add", "other", "-c", old, "sample.csv", "--target", "a", "--features", "linear"
    )
    meshfit("apply", "-c", old)
    assert fleet.get("a1", "/v1/status?model=other")["renewal"]["last"] is None
