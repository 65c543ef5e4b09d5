"""The programs that the gateway's benchmark needs: unpacked, so that none starts a service."""

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
TOOLS = CHECKOUT / "build" / "gateway-tools"
PACKAGES = ["haproxy", "nginx", "libnginx-mod-stream", "wrk", "nftables"]
# With the libraries that they need and the host lacks, which differ between releases of Debian.
FETCH = """source scripts/common.sh
refresh_package_lists
missing=$(apt-get install --simulate --no-install-recommends "$@" | awk '/^Inst / { print $2 }')
unpack_packages "$TOOLS" $(printf '%s\\n' "$@" $missing | sort --unique)"""
ENV = os.environ | {
    # A host's settings could give each program another key exchange.
    "OPENSSL_CONF": os.devnull,
    "PATH": f"{TOOLS}/usr/sbin:{TOOLS}/usr/bin:{os.environ['PATH']}",
    "LD_LIBRARY_PATH": f"{TOOLS}/usr/lib/x86_64-linux-gnu:{TOOLS}/lib/x86_64-linux-gnu",
}


def fetch() -> None:
    """Needs the host's network, the first time."""
    if not TOOLS.is_dir():
        command = ["bash", "-euo", "pipefail", "-c", FETCH, "bench/run", *PACKAGES]
        subprocess.run(command, cwd=CHECKOUT, env=os.environ | {"TOOLS": str(TOOLS)}, check=True)


def run(*command: str | Path, stdin: str = "") -> str:
    """What it printed, on either stream."""
    done = subprocess.run(
        command, input=stdin, env=ENV, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout + done.stderr


@contextlib.contextmanager
def running(
    command: Sequence[str | Path], log: Path, fds: Sequence[int] = (), **env: str
) -> Iterator[int]:
    """Gives its pid. Like a gateway it has a session of its own, which the scheduler goes by."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            env=ENV | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=fds,
            start_new_session=True,
        )
    try:
        yield process.pid
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def running_nginx(
    folder: Path, workers: int, top: str, http: str, fds: Sequence[int] = ()
) -> Iterator[int]:
    """It keeps to `folder`, and takes over the listeners in `fds`."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        load_module {TOOLS}/usr/lib/nginx/modules/ngx_stream_module.so;
        daemon off;
        pid nginx.pid;
        worker_processes {workers};
        events {{ worker_connections 4096; }}
        {top}
        http {{
            {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            keepalive_requests 1000000000;
            ssl_protocols TLSv1.3;
            ssl_session_tickets off;
            {http}
        }}""")
    command: list[str | Path] = ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with running(command, folder / "errors", fds, NGINX="".join(f"{fd};" for fd in fds)) as pid:
        yield pid
