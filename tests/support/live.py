"""Streams of rows through a real agent."""

import json

import numpy as np
import numpy.typing as npt
import pandas as pd

from support.fleet import Fleet, http, wait_until


def post(fleet: Fleet, agent: str, path: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The answer's predictions, with the rows' index."""
    body = rows.to_csv(index=False).encode()
    status, answer = http(fleet.url(agent, path), body, headers={"Content-Type": "text/csv"})
    assert status == 200, answer
    predictions = json.loads(answer).get("predictions", [])
    return pd.DataFrame([row or {} for row in predictions], index=rows.index[: len(predictions)])


def alarms(fleet: Fleet, agent: str, rows: pd.DataFrame) -> npt.NDArray[np.bool_]:
    """Feeds the rows, and returns whether each left its sensor in alarm."""
    answers = post(fleet, agent, "/v1/rows?predict=true&alarm=true", rows)
    assert len(answers) == len(rows)
    return np.array(answers.alarm, dtype=bool)


def teach(fleet: Fleet, agent: str, rows: pd.DataFrame) -> None:
    """Returns once the agent has learned them, whether or not it has shared them."""
    post(fleet, agent, "/v1/rows", rows)

    def is_learned() -> bool:
        status = fleet.get(agent, "/v1/status")
        return bool(status["rows_learned"] == status["rows"])

    wait_until(is_learned, interval=0.002)


def replay(fleet: Fleet, rows: pd.DataFrame, query: str = "", step: int = 24) -> pd.DataFrame:
    """The agent a0 predicts `y` in each `step` rows, and then learns them."""
    answers = []
    for first in range(0, len(rows), step):
        part = rows[first : first + step]
        answers.append(post(fleet, "a0", f"/v1/predict?{query}", part.drop(columns="y")))
        teach(fleet, "a0", part)
    return pd.concat(answers)
