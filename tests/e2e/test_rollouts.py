"""Many short runs over many images, on a host that has room for few of them."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import AIRLOCK, guard
from support.images import Layer, busybox_layer
from support.registry import PLAIN, Registries

IMAGES, ROLLOUTS, AT_ONCE = 20, 200, 20
# Under QEMU: four templates with one sandbox each, or one with seven.
MEMORY_MIB = 5700


@pytest.mark.slow
def test_rollouts_over_more_templates_than_fit_share_each_pull_and_boot():
    with contextlib.ExitStack() as cleanup:
        registries = Registries(cleanup, "--max-memory", MEMORY_MIB)
        cleanup.enter_context(registries.network.entered())
        server, layers = registries.server, set()
        for task in range(IMAGES):
            own = Layer().file("task", f"task {task}")
            image = registries.layout.image(f"task{task}", busybox_layer(), own)
            registries.push(image, f"tasks/task{task}:1")
            layers |= {layer["digest"] for layer in image.manifest["layers"]}

        def roll_out(task):
            command = [AIRLOCK, "run", "--state", server.state, "--queue", "15m"]
            command += ["--image", f"{PLAIN}/tasks/task{task}:1", "--", "cat", "/task"]
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=guard(900), check=False
            )
            assert (done.returncode, done.stdout) == (0, f"task {task}"), done.stderr

        tasks = [number * IMAGES // ROLLOUTS for number in range(ROLLOUTS)]
        with ThreadPoolExecutor(AT_ONCE) as threads:
            list(threads.map(roll_out, tasks))

        accesses = (registries.folder / f"{PLAIN}.log").read_text().splitlines()
        fetches = [line for line in accesses if '"GET /v2/' in line and "/blobs/" in line]
        assert len(layers) == IMAGES + 1
        assert {layer: sum(layer in line for line in fetches) for layer in layers} == dict.fromkeys(
            layers, 1
        )
        assert server.log.count("booted template") == IMAGES
        assert server.api.sandboxes() == []
