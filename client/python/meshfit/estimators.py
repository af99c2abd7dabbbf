"""`meshfit init` and `meshfit fit` as scikit-learn estimators."""

import copy
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from meshfit._library import MeshfitError, warn
from meshfit._table import Named, columns_of
from meshfit.model import FilePath, Predictor, fit, tune

FEW_LEVELS = 32


def _is_time(values: pd.Series) -> bool:
    """Parquet's dates and a spreadsheet's times of day come as Python objects."""
    return pd.api.types.infer_dtype(values) in ("datetime64", "datetime", "date", "time", "period")


def _is_codes(values: pd.Series) -> bool:
    """Left to itself, init takes texts such as "1", "2" and "2b" for numbers and a misreading."""
    return bool(pd.api.types.infer_dtype(values) == "string" and values.nunique() <= FEW_LEVELS)


def _stand_in_for_gaps(fleet: dict[str, Any]) -> None:
    """init provides only for the gaps that it saw, and fills short ones from the row before. An
    estimator is to answer every row, and by that row alone, unless lags were asked for."""
    inputs = fleet["model"]["inputs"]
    has_lags = any(column.get("lag") for column in inputs)
    for column in inputs:
        if not has_lags:
            column.pop("hold", None)
        if "levels" in column:
            column["unseen"] = "zero"
            column.setdefault("fill", column["levels"][0])
        elif "transform" in column:
            column.setdefault("fill", math.exp(column.get("center", 0)) - column.get("shift", 0))
        elif "derive" not in column:
            column.setdefault("fill", column.get("center", 0))


def _without_valid_ranges(fleet: dict[str, Any]) -> dict[str, Any]:
    """They keep a failing sensor out of a fleet. They are no part of the fingerprint."""
    fleet = copy.deepcopy(fleet)
    for column in fleet["model"]["inputs"]:
        if "outside" not in column:
            column.pop("min", None)
            column.pop("max", None)
    return fleet


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """
    Parameters
    ----------
    features : "auto" (learned), "fourier", "elm", "layers" or "linear".
    count : how many features, or the most for "auto". None is init's default.
    alpha : the penalty's weight (`--lambda`). None tunes it.
    tune : hold out consecutive "blocks" while tuning, or "rows" if they are independent.
    seed : of the random features.
    options : further flags of `meshfit init`, as keywords of meshfit.tune().

    Attributes
    ----------
    fleet_ : the contents of a fleet file whose agents learn this model.
    model_ : the Model, which also gives intervals and trust.
    """

    def __init__(
        self,
        *,
        features: str = "auto",
        count: int | None = None,
        alpha: float | None = None,
        tune: str = "blocks",
        seed: int = 1,
        options: Mapping[str, object] | None = None,
    ) -> None:
        self.features = features
        self.count = count
        self.alpha = alpha
        self.tune = tune
        self.seed = seed
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _checked(self, X: Any, reset: bool) -> Any:
        """A DataFrame keeps its texts and times; anything else must be numbers."""
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=isinstance(X, pd.DataFrame),
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )

    def _names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        return [f"x{i}" for i in range(self.n_features_in_)] if names is None else names.tolist()

    def _rows(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame(self._checked(X, reset=True)).set_axis(self._names(), axis=1)

    def _columns(self, X: Any) -> tuple[list[Named], int]:
        """The checks take far longer than a row's prediction, so what plainly passes skips them."""
        names = self._names()
        has_names = hasattr(self, "feature_names_in_")
        if isinstance(X, pd.DataFrame):
            if not (has_names and X.columns.tolist() == names):
                X = self._checked(X, reset=False).set_axis(names, axis=1)
            return columns_of(X), len(X)
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.shape[1:] == (len(names),)
        if has_names or not (is_plain and len(X) and np.isfinite(X).all()):
            X = self._checked(X, reset=False)
        return list(zip(names, np.ascontiguousarray(X.T), strict=True)), len(X)

    def _fit(self, rows: pd.DataFrame, y: Any, targets: NDArray[Any], **flags: object) -> None:
        """`targets` is rows x targets, and `y` is asked only for their names."""
        check_consistent_length(rows, targets)
        names = _target_names(y, targets.shape[1], [*rows.columns, *rows.index.names])
        options = dict(self.options or {})
        inputs = [
            name
            for name, values in rows.items()
            if not _is_time(values) and values.notna().any() and name != options.get("series")
        ]
        codes = {name: rows[name].astype("category") for name in inputs if _is_codes(rows[name])}
        frame = rows.assign(**codes, **dict(zip(names, targets.T, strict=True)))
        flags |= {"features": self.features, "count": self.count, "lambda": self.alpha}
        flags |= {"tune": self.tune, "seed": self.seed, "target": names, "inputs": inputs}
        fleet = tune(frame, **flags | options)
        _stand_in_for_gaps(fleet)
        self._answer_names: list[str] | None = None
        self.fleet_, self.model_ = fleet, fit(_without_valid_ranges(fleet), frame)

    def _predict(self, X: Any) -> NDArray[np.float64]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        answer, notes = Predictor(self.model_)._columns(*self._columns(X), self._answer_names)
        warn(notes)
        return np.column_stack(list(answer.values()))

    def save_fleet(self, path: FilePath) -> None:
        """Writes the fleet file, for `meshfit up`."""
        check_is_fitted(self)
        Path(path).write_text(json.dumps(self.fleet_, indent=2) + "\n")

    def save_model(self, path: FilePath) -> None:
        """Writes the model file, for `meshfit predict`, load() and libmeshfit."""
        check_is_fitted(self)
        self.model_.save(path)


def _target_names(y: Any, count: int, taken: list[object]) -> list[str]:
    """Those of a Series or a DataFrame, or else y; never one that an input has."""
    given = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)] * count
    used = {str(name).casefold() for name in taken}
    names = []
    for i, own in enumerate(given):
        name = own if isinstance(own, str) and own else f"y{i}" if count > 1 else "y"
        while name.casefold() in used:
            name += "_"
        used.add(name.casefold())
        names.append(name)
    return names


class MeshfitRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = f"Predicts one amount or several, as a meshfit fleet would.\n{_Estimator.__doc__}"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        targets = validate_data(self, y=y, multi_output=True, y_numeric=True)
        self._target_shape = targets.shape[1:]
        columns = targets.reshape(len(targets), -1).astype(np.float64)
        self._fit(self._rows(X), y, columns)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._predict(X).reshape(-1, *self._target_shape)


class MeshfitClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = f"Predicts one of 2 to 32 classes, as a meshfit fleet would.\n{_Estimator.__doc__}"

    def fit(self, X: Any, y: Any) -> Self:
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        names = [str(label) for label in self.classes_]
        texts = np.array(names, dtype=object)[codes, np.newaxis]
        self._fit(self._rows(X), y, texts, classify=True)
        target = self.fleet_["model"]["targets"][0]
        if lost := sorted(set(names) - set(target["classes"])):
            del self.model_
            raise MeshfitError(f"the labels {lost} read as missing, or as others; rename them")
        self._answer_names = [f"{target['name']}_p_{name}" for name in names]
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        return self._predict(X)

    def predict(self, X: Any) -> NDArray[Any]:
        probabilities = self.predict_proba(X)
        if len(unanswered := np.flatnonzero(np.isnan(probabilities[:, 0]))):
            raise MeshfitError(f"row {unanswered[0]} of X cannot be predicted; a warning says why")
        labels: NDArray[Any] = self.classes_[probabilities.argmax(axis=1)]
        return labels
