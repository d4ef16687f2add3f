"""Rehearses a cluster on this machine: python cluster/rehearse.py [FOLDER]

It starts a Ray head and a worker with token authentication, and Redis with a password, all on loopback. Then it
indexes, trains and punctuates through `ray job submit`. FOLDER, if given, keeps the results.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from local_cluster import free_port, local_cluster

CHECKOUT = Path(__file__).resolve().parents[1]
EDITION = """\
子曰：“學而時習之，不亦說乎？有朋自遠方來，不亦樂乎？人不知而不慍，不亦君子乎？”

曾子曰：“吾日三省吾身：為人謀而不忠乎？與朋友交而不信乎？傳不習乎？”

子曰：“吾十有五而志於學，三十而立，四十而不惑，五十而知天命，六十而耳順，七十而從心所欲，不踰矩。”

子曰：“道之以政，齊之以刑，民免而無恥；道之以德，齊之以禮，有恥且格。”
"""


@contextmanager
def redis(folder: Path, password: str) -> Iterator[str]:
    port = free_port()
    command = ["sh", CHECKOUT / "cluster/start-redis.sh", folder, "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"SPEADO_REDIS_PASSWORD": password}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.terminate()


def submit(dashboard: str, *entrypoint: object) -> None:
    command = [sys.executable, "-m", "ray.scripts.scripts", "job", "submit", "--address", f"http://{dashboard}"]
    command += ["--runtime-env", "jobs/runtime_env.yaml", "--", sys.executable, *map(str, entrypoint)]
    if subprocess.run(command, cwd=CHECKOUT).returncode:
        sys.exit(f"The rehearsal failed in {entrypoint[0]}.")


def rehearse(folder: Path) -> None:
    edition, raw, model, output = (folder / name for name in ("edition.txt", "raw.txt", "model", "out"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        sys.exit(f"{folder} is not empty: name a new folder.")
    edition.write_text(EDITION, "utf-8")
    raw.write_text("".join(character for character in EDITION if character not in "：“”，？；。"), "utf-8")
    password = secrets.token_hex(32)
    with (
        redis(folder / "redis", password) as url,
        # As on a real cluster, the head only drives.
        local_cluster(head_cpus=0, takes_jobs=True, SPEADO_REDIS_PASSWORD=password) as cluster,
    ):
        cluster.add_node(num_cpus=2)
        submit(cluster.webui_url, "index.py", edition, "--redis", url)
        briefly = ("--experts", "reference", "--steps", 2)
        submit(cluster.webui_url, "train.py", "experts", "--data", edition, "-o", model, *briefly)
        submit(cluster.webui_url, "punctuate.py", raw, "-o", output, "--model", model, "--references", url)
    print(f"\nThe rehearsal is complete.\n\n{(output / 'files/raw.txt').read_text('utf-8')}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rehearse(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve())
