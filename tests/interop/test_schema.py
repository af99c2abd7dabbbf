"""The fleet file's JSON Schema says what the parser says."""

import copy
import json
import subprocess
from pathlib import Path

import jsonschema
import pytest

from support.fleet import BIN, ROOT, meshfit

SCHEMA = json.loads((ROOT / "conf" / "fleet.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
EXAMPLES = [
    path
    for path in sorted((ROOT / "conf").rglob("*.json"))
    if "model" in json.loads(path.read_text())
]

EVERY_OBJECT = {
    "version": 1,
    "model": {
        "inputs": [{"name": "x", "levels": ["a", "b"]}],
        "targets": [{"name": "y"}],
        "features": {"kind": "layers", "layers": [{"type": "dense"}]},
        "time": {"columns": ["t"]},
        "series": {"column": "device"},
        "join": {"max_age_seconds": 5},
    },
    "learning": {"penalty": {"kind": "ridge"}, "half_life": {"rows": 10}},
    "topology": {},
    "gossip": {},
    "storage": {},
    "security": {},
    "coordinator": {"http": "localhost:1"},
    "agents": [
        {
            "id": "a",
            "gossip": "localhost:2",
            "http": "localhost:3",
            "mqtt": {"broker": "localhost:4", "topics": ["t"], "publish": "p", "output": {}},
        }
    ],
}


def complaint(document):
    Path("fleet.json").write_text(json.dumps(document))
    command = [BIN / "meshfit", "features", "-c", "fleet.json", "--weights"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else None


def objects(value, schema, path=()):
    """Yields the path and the schema of every object in a document."""
    if "$ref" in schema:
        schema = SCHEMA["$defs"][schema["$ref"].rsplit("/", 1)[1]]
    if isinstance(value, dict):
        yield path, schema
        for key, member in value.items():
            yield from objects(member, schema["properties"][key], (*path, key))
    elif isinstance(value, list):
        yield from objects(value[0], schema["items"], (*path, 0))


def with_member(path, key, value):
    document = place = copy.deepcopy(EVERY_OBJECT)
    for step in path:
        place = place[step]
    place[key] = value
    return document


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_pass_both(path):
    VALIDATOR.validate(json.loads(path.read_text()))
    found = complaint(json.loads(path.read_text()))
    has_inputs = "inputs" in json.loads(path.read_text())["model"]
    assert found is None if has_inputs else "no inputs yet" in found


@pytest.mark.parametrize("kind", ["fourier", "elm", "layers", "linear", "auto"])
def test_init_writes_what_the_schema_allows(kind):
    Path("rows.csv").write_text(meshfit("simulate", "--rows", 300))
    meshfit("init", "rows.csv", "--target", "y", "--features", kind, "--count", 16, "-o", "f.json")
    VALIDATOR.validate(json.loads(Path("f.json").read_text()))


def known_keys(document):
    return set(complaint(document).split("the keys here are:")[1].split())


def test_both_know_the_same_keys():
    VALIDATOR.check_schema(SCHEMA)
    VALIDATOR.validate(EVERY_OBJECT)
    assert complaint(EVERY_OBJECT) is None
    for path, schema in objects(EVERY_OBJECT, SCHEMA):
        document = with_member(path, "surprise", 1)
        assert not VALIDATOR.is_valid(document)
        keys = known_keys(document)
        if path == ("model", "features"):  # each kind has its own
            for kind in schema["properties"]["kind"]["enum"]:
                document["model"]["features"]["kind"] = kind
                document["model"]["features"].pop("layers", None)
                keys |= known_keys(document)
        assert keys == set(schema["properties"]), path


def test_both_know_the_same_choices():
    checked = 0
    for path, schema in objects(EVERY_OBJECT, SCHEMA):
        for key, member in schema["properties"].items():
            if "enum" in member:
                document = with_member(path, key, "?")
                if key in ("derive", "outside", "transform") and "inputs" in path:
                    document["model"]["inputs"][0].pop("levels")
                listed = complaint(document).split("expected ")[1]
                choices = listed.split(", found")[0].replace(" or ", ", ").split(", ")
                assert set(choices) == set(member["enum"]), (path, key)
                checked += 1
    assert checked >= 10
