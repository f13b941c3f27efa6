"""CPU times of work that runs in this process, by name."""

import contextlib
import gc
import io
import time
from collections.abc import Iterator

import httpx
import typer
from fastapi import FastAPI
from fastapi.testclient import TestClient

from fedwear.main import app

COMMAND = typer.main.get_command(app)
REPEATS = 3
"""Of a request that changes nothing."""


class Stopwatch:
    """Keeps the least time that each work took."""

    def __init__(self) -> None:
        self.times_s: dict[str, float] = {}

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began_s = time.process_time()
        yield
        time_s = time.process_time() - began_s
        self.times_s[name] = min(time_s, self.times_s.get(name, time_s))

    def run(self, name: str, *arguments: object) -> None:
        """Time a command. Its `name` is the words that begin it, and after a comma a remark."""
        words, comma, remark = name.partition(",")
        gc.collect()
        gc.freeze()  # a command's own process would not hold the benchmark's objects
        silenced = contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO())
        with silenced[0], silenced[1], self.timing(f"`{words}`{comma}{remark}"):
            COMMAND.main([*words.split(), *map(str, arguments)], standalone_mode=False)
        gc.unfreeze()


class Visitor:
    """Times requests under the names of their routes. `places` fill in the braces of an address."""

    def __init__(self, watch: Stopwatch, http: TestClient, prefix: str = "", **places: object) -> None:
        self.watch, self.http, self.prefix, self.places = watch, http, prefix, places

    def __call__(self, request: str, body: object = None, **options: object) -> httpx.Response:
        method, address = request.split()
        for _ in range(REPEATS if method == "GET" else 1):
            with self.watch.timing(f"{self.prefix}`{request}`"):
                answer = self.http.request(method, address.format(**self.places), json=body, **options)
        assert not answer.is_error, f"{request}: {answer.text}"
        return answer


@contextlib.contextmanager
def visiting(watch: Stopwatch, web_app: FastAPI, prefix: str = "", **places: object) -> Iterator[Visitor]:
    with TestClient(web_app, base_url="http://localhost", follow_redirects=False) as http:
        http.get("/health")
        yield Visitor(watch, http, prefix, **places)
