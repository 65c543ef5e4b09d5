"""An image's import beside the usual tools, and an unchanged rebuild beside the first build."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from figures import compare, describe_times, print_figures
from filesystems import scratch_folder
from server import Airlock, serve

MIB = 1 << 20
BLOCK = 4096
STOCK_CACHE = Path(os.environ.get("AIRLOCK_CACHE") or "/var/cache/airlock")
# Each of these that the root has becomes a layer, on top of one with all the rest.
UPPER_LAYERS = ("usr/lib", "usr/share")
# As in src/image/make-root.sh.
FEATURES = (
    "none,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,large_file,huge_file,"
    "dir_nlink,extra_isize,uninit_bg"
)
DOCKERFILE = """\
FROM template:base
USER root
WORKDIR /app
COPY app.py .
RUN python3 -m compileall -q app.py
RUN head -c 16M /dev/urandom >data
RUN useradd --create-home app && chown -R app /app
"""

TITLES = {
    "import": "airlock template import",
    "umoci_and_mke2fs": "umoci unpack, then mke2fs -d",
    "first_build": "First build",
    "rebuild": "Unchanged rebuild",
}
TARGETS = [("import", "umoci_and_mke2fs", 1.0)]


def run(*argv: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, argv))}:\n{done.stderr}")
    return done.stdout


def timed(work: Callable[[], object]) -> float:
    """What earlier work left unwritten must not count."""
    os.sync()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def copy_stock_files(to: Path) -> Path:
    newest = max(STOCK_CACHE.glob("root-*/root.ext4"), key=lambda path: path.stat().st_mtime)
    to.mkdir()
    run("debugfs", "-R", f"rdump / {to}", newest)
    return to


class Image:
    """An OCI image of a folder, with gzip layers: a layout for umoci, and a tar of that."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.folder = folder
        self.name = f"{folder / 'layout'}:image"
        self.archive = folder / "image.tar"
        sizes = [path.lstat().st_size for path in root.rglob("*")]
        self.entries = len(sizes)
        self.size = sum(sizes)
        self.blocks = sum(size // BLOCK + 1 for size in sizes)
        uppers = [f"./{part}" for part in UPPER_LAYERS if (root / part).is_dir()]
        layers = [["--anchored", *(f"--exclude={part}" for part in uppers), "."]]
        layers += [[part] for part in uppers]
        self.layers = len(layers)
        run("umoci", "init", "--layout", folder / "layout")
        run("umoci", "new", "--image", self.name)
        for words in layers:
            run("tar", "-C", root, "-cf", folder / "layer.tar", *words)
            run("umoci", "raw", "add-layer", "--image", self.name, folder / "layer.tar")
        run("umoci", "gc", "--layout", folder / "layout")
        run("tar", "-C", folder / "layout", "-cf", self.archive, ".")

    def time_usual_tools(self) -> float:
        """They are told the filesystem's size, which Airlock has to find out."""
        bundle, result = self.folder / "bundle", self.folder / "root.ext4"
        inodes = self.entries + 1024
        shape = f"-q -t ext4 -b {BLOCK} -I 256 -N {inodes} -m 0 -O {FEATURES}".split()
        blocks = str(self.blocks + inodes // 8 + 8192)

        def convert() -> None:
            run("umoci", "unpack", "--image", self.name, bundle)
            run("mke2fs", *shape, "-d", bundle / "rootfs", result, blocks)

        seconds = timed(convert)
        shutil.rmtree(bundle)
        result.unlink()
        return seconds


class Templates:
    def __init__(self, program: Path, airlock: Airlock) -> None:
        self.program = program
        self.airlock = airlock

    def make(self, *words: str | Path) -> tuple[float, dict[str, Any]]:
        """The time of the whole command, and its build."""
        printed: list[str] = []
        argv = (self.program, "template", *words, "--json")
        seconds = timed(lambda: printed.append(run(*argv, env=os.environ | self.airlock.env)))
        return seconds, json.loads(printed[0])

    def forget(self, name: str) -> None:
        """So that the next round finds no upload, cached step or blob."""
        with self.airlock.begin("DELETE", f"/v1/templates/{name}", None) as connection:
            if (status := connection.getresponse().status) != 204:
                raise RuntimeError(f"deleting the template {name} gave {status}")
        if not self.airlock.call("POST", "/v1/templates:prune", {"cache": True})["freed_bytes"]:
            raise RuntimeError(f"the server kept the files of {name}")

    def time_import(self, image: Image) -> float:
        seconds, _ = self.make("import", "imported", image.archive)
        self.forget("imported")
        return seconds


def measure_imports(templates: Templates, image: Image, rounds: int) -> dict[str, list[float]]:
    """The two take turns at going first. The first round is dropped."""
    kinds: dict[str, Callable[[], float]] = {
        "import": lambda: templates.time_import(image),
        "umoci_and_mke2fs": image.time_usual_tools,
    }
    samples: dict[str, list[float]] = {name: [] for name in kinds}
    for number in range(rounds + 1):
        for name in list(kinds)[:: 1 if number % 2 else -1]:
            samples[name].append(kinds[name]())
    return {name: taken[1:] for name, taken in samples.items()}


def measure_builds(
    templates: Templates, context: Path, rounds: int
) -> tuple[dict[str, list[float]], dict[str, int]]:
    """Times, and the most steps that each kind ran. The first round, which boots, is dropped."""
    context.mkdir()
    (context / "Dockerfile").write_text(DOCKERFILE)
    (context / "app.py").write_text('print("hello")\n')
    samples: dict[str, list[float]] = {"first_build": [], "rebuild": []}
    steps_run = dict.fromkeys(samples, 0)
    for _ in range(rounds + 1):
        for name, taken in samples.items():
            seconds, build = templates.make("build", "built", context)
            if name == "first_build" and build["steps_cached"]:
                raise RuntimeError("a first build found steps in the cache")
            taken.append(seconds)
            steps_run[name] = max(steps_run[name], build["steps_run"])
        templates.forget("built")
    return {name: taken[1:] for name, taken in samples.items()}, steps_run


def benchmark(program: Path, rounds: int, root: Path | None) -> dict[str, Any]:
    if not shutil.which("umoci"):
        sys.exit("the benchmark compares with umoci: install that package")
    with scratch_folder() as folder, serve(program, folder / "state", pool=0) as airlock:
        templates = Templates(program, airlock)
        image = Image(root or copy_stock_files(folder / "root"), folder)
        facts = {
            "layers": image.layers,
            "entries": image.entries,
            "mib": round(image.size / MIB),
            "packed_mib": round(image.archive.stat().st_size / MIB),
        }
        imports = measure_imports(templates, image, rounds)
        builds, steps_run = measure_builds(templates, folder / "context", rounds)
        runtime = airlock.call("GET", "/v1/info")["runtime"]
    times = describe_times(imports | builds)
    return {
        "format": 1,
        "rounds": rounds,
        "runtime": runtime,
        "cpus": os.cpu_count(),
        "image": facts,
        "times": times,
        "ratios": compare(times, TARGETS),
        "rebuild_ratio": round(times["rebuild"]["p50_ms"] / times["first_build"]["p50_ms"], 4),
        "steps_run": steps_run,
    }


def print_tables(report: dict[str, Any]) -> None:
    print("{rounds} rounds, {runtime}, {cpus} CPUs".format(**report))
    facts = "{entries} entries and {mib} MiB, in {layers} gzip layers of {packed_mib} MiB"
    print(f"The image has {facts.format(**report['image'])}\n")
    print_figures(report, TITLES)
    steps = report["steps_run"]
    verdict = "MISSED" if steps["rebuild"] else "met"
    print(f"{'rebuild / first build':36}{report['rebuild_ratio']:9.4f}")
    print(f"{'steps that a first build ran':36}{steps['first_build']:9}")
    print(f"{'steps that a rebuild ran':36}{steps['rebuild']:9}   target 0: {verdict}")
