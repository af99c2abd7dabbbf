"""What the programs need from the image besides their libraries."""

import json
from pathlib import Path

import pytest

from support.docker import run


@pytest.mark.parametrize(
    ("encoding", "name"), [("latin1", "Wärme"), ("utf-16", "Wärme"), ("shift_jis", "温度")]
)
def test_files_in_other_encodings_are_read(image, encoding, name):
    rows = "".join(f"{i * 7 % 10},{i * 7 % 10 * 2}\n" for i in range(50))
    Path("rows.csv").write_text(f"{name},y\n{rows}", encoding=encoding)
    Path("rows.csv").chmod(0o644)
    init = f"meshfit init /rows.csv --target y --features linear --encoding {encoding} -o f.json"
    start = ["docker", "run", "--rm", "--network=none"]
    start.append(f"--volume={Path('rows.csv').resolve()}:/rows.csv:ro")
    fleet = json.loads(run(*start, image, "sh", "-c", f"{init} >&2 && cat f.json"))
    assert [column["name"] for column in fleet["model"]["inputs"]] == [name]
