"""libmeshfit after `make install`, and the package after `pip install`, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.fleet import ROOT, meshfit


def run(*command, **environment):
    """It must succeed. Returns its stdout."""
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout[-2000:]}{done.stderr[-4000:]}"
    return done.stdout


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("make", "-C", ROOT, "install", f"PREFIX={prefix}")
    return prefix / "lib"


def compile_against(libraries, source, *flags):
    found = run(
        "pkg-config", "--cflags", "--libs", "meshfit", PKG_CONFIG_PATH=f"{libraries}/pkgconfig"
    )
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, source, *found.split(), f"-Wl,-rpath,{libraries}", *flags, "-o", "program")


def test_only_the_headers_functions_are_exported(libraries):
    library = libraries / "libmeshfit.so"
    declared = re.findall(r"(meshfit_\w+)\(", (libraries.parent / "include/meshfit.h").read_text())
    assert set(run("nm", "-Dj", "--defined-only", library).split()) == set(declared)
    assert "soname: [libmeshfit.so.0]" in run("readelf", "-d", library)
    assert not re.search(r"libuv|libnng|libcurl|libgnutls", run("ldd", library))
    assert not re.search(r"^(_?exit|setlocale)\b", run("nm", "-Duj", library), re.M)


def test_the_c_example_prints_what_the_client_does(libraries, readings, examples):
    assert len(examples("c").splitlines()) <= 20
    Path("example.c").write_text(examples("c"))
    compile_against(libraries, "example.c")
    readings.to_csv("rows.csv", index=False)
    meshfit("init", "rows.csv", "--target=power", "--inputs=temp,wind", "--count=8", "-o", "f.json")
    meshfit("fit", "-c", "f.json", "rows.csv", "-o", "model.json")
    theirs = meshfit(
        "predict", "--model=model.json", "--level=0.95", "-", stdin="temp,wind\n12.5,N\n"
    )
    names, values = (line.split(",") for line in theirs.splitlines())
    lines = [f"{name} {float(value):g}" for name, value in zip(names, values, strict=True)]
    assert run("./program").splitlines() == lines


def test_a_comma_locale_changes_nothing_and_is_kept(libraries):
    """The host is built with AddressSanitizer, so a leak in the library fails it too."""
    host = (
        (ROOT / "tests/library/host.c").read_text().replace('"client/lib/meshfit.h"', "<meshfit.h>")
    )
    Path("host.c").write_text(host)
    compile_against(libraries, "host.c", "-fsanitize=address", "-lopenblas", "-lm")
    run("localedef", "--inputfile=de_DE", "--charmap=ISO-8859-1", "./de_DE")
    plain = run("./program", LC_ALL="C")
    assert plain.startswith("{") and plain.endswith("}\n0.5\n")
    assert run("./program", LC_ALL="de_DE", LOCPATH=os.getcwd()) == plain[:-4] + "0,5\n"


def install(folder, *words, **environment):
    """Into a new environment. Returns its Python."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = Path(folder, "bin", "python").absolute()
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    run(*pip, *words, **environment)
    return python


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    (wheel,) = (ROOT / "build" / "wheel").glob("meshfit-*-py3-none-linux_*.whl")
    return install(tmp_path_factory.mktemp("venv"), wheel, "-c", ROOT / "tests/requirements.txt")


def test_the_manuals_examples_run_from_the_wheel(from_wheel, examples, fleets):
    """The last example needs the fleet that the others have saved to be running."""
    offline, online = examples("python").split("fleet = meshfit.Fleet")
    announced = "import warnings; warnings.filterwarnings('ignore', '.*3 with no history')\n"
    run(from_wheel, "-I", "-W", "error", "-c", announced + offline)
    fleets(json.loads(Path("fleet.json").read_text()), path="running.json").start()
    online = "fleet = meshfit.Fleet" + online.replace("fleet.json", "running.json")
    assert "True 1000" in run(from_wheel, "-I", "-c", offline + online, PATH="")


def test_the_wheel_brings_the_commands(from_wheel, readings):
    readings.to_csv("rows.csv", index=False)
    words = ["meshfit", "run", "rows.csv", "--target=power", "--agents=2", "--count=8", "--json"]
    assert json.loads(run(*words, PATH=str(from_wheel.parent)))["converged"]


@pytest.mark.parametrize(
    ("kernel", "bytes_", "tag"),
    [("aarch64", 4, "armv7l"), ("armv7l", 4, "armv7l"), ("aarch64", 8, "aarch64")],
)
def test_the_wheels_tag_goes_by_python_and_not_by_the_kernel(kernel, bytes_, tag):
    script = f"""import runpy, struct, sysconfig
size = struct.calcsize
struct.calcsize = lambda form: {bytes_} if form == "P" else size(form)
sysconfig.get_platform = lambda: "linux-{kernel}"
print(runpy.run_path("{ROOT}/client/python/hatch_build.py")["platform_tag"]())"""
    assert run(sys.executable, "-c", script) == f"linux_{tag}\n"


def test_pip_builds_the_package_from_a_git_url(from_wheel, readings):
    for part in "proto", "client", "daemon", "conf":
        shutil.copytree(ROOT / part, Path("repository", part))
    shutil.copy(ROOT / "Makefile", "repository")
    git = ["git", "-C", "repository", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ["init"], ["add", "."], ["commit", "-m", "All"]:
        run(*git, *words)
    url = f"git+{Path('repository').absolute().as_uri()}#subdirectory=client/python"
    # To save time it is not optimised, and borrows the dependencies that the wheel has installed.
    python = install("venv", "--no-deps", url, CFLAGS="-O0", MAKEFLAGS="")
    shutil.rmtree("repository")
    (ours,), (theirs,) = (p.parents[1].glob("lib/*/site-packages") for p in (python, from_wheel))
    (ours / "borrowed.pth").write_text(str(theirs))
    assert (ours / "meshfit" / "py.typed").is_file()

    readings.to_csv("rows.csv", index=False)
    meshfit("init", "rows.csv", "--target=power", "--count=32", "-o", "fleet.json")
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    script = """import meshfit, pandas
answer = meshfit.load("model.json").predict(pandas.read_csv("rows.csv"))
print(meshfit.__file__, *answer["power"])"""
    place, *values = run(python, "-I", "-c", script).split()
    assert Path(place).is_relative_to(ours)
    expected = meshfit("predict", "--model=model.json", "rows.csv").split()[1:]
    assert [*map(float, values)] == pytest.approx([*map(float, expected)], rel=0, abs=1e-9)
