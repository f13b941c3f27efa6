"""The compose files, really run on the engine that DOCKER_HOST names.

Without a network, set FEDWEAR_BASE_IMAGE, and FEDWEAR_WHEELS to a folder of wheels or FEDWEAR_PACKAGE_SOURCE.
"""

import io
import json
import os
import secrets
import shutil
import subprocess
import tarfile
import time
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path

import docker
import httpx
import pytest

from fedwear import api
from fedwear.shop import write_shop
from fedwear_common.models.model import Model
from fedwear_common.task.files import task_toml
from fedwear_common.task.task import Task, Training
from tests.deployment.harness import largest_difference_um

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

REPOSITORY = Path(__file__).parents[2]
COMPOSE = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]


@pytest.fixture(scope="module")
def engine():
    try:
        client = docker.from_env(timeout=300)
    except docker.errors.DockerException:
        pytest.skip("no Docker engine")
    with closing(client):
        yield client


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, folder], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDWEAR_IMAGE", "fedwear:test")
        if wheels := os.environ.get("FEDWEAR_WHEELS"):
            shutil.copytree(wheels, folder / "deploy" / "wheels", dirs_exist_ok=True)
            patch.setenv("FEDWEAR_PACKAGE_SOURCE", "--no-index --find-links /wheels")
        yield folder


class Project:
    def __init__(self, engine, name):
        self._engine, self._name = engine, name

    def __getitem__(self, service):
        return self._engine.containers.get(f"{self._name}-{service}-1")

    def state(self, service):
        return self[service].attrs["State"]

    def wait_for(self, condition):
        deadline_s = time.monotonic() + 600
        while not condition():
            assert time.monotonic() < deadline_s
            time.sleep(0.5)

    def wait_for_line(self, service, text):
        self.wait_for(lambda: text.encode() in self[service].logs())

    def model(self):
        assert self["train"].wait(timeout=1200)["StatusCode"] == 0, self["train"].logs().decode()
        chunks, _ = self["coordinator"].get_archive("/state/model")
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            card, weights = (archive.extractfile(f"model/{n}").read() for n in ("card.json", "weights.safetensors"))
        return Model.from_bytes(card, weights, place="the container")


@contextmanager
def up(engine, folder):
    name = f"fedwear-test-{secrets.token_hex(3)}"
    command = [*COMPOSE, "--project-name", name]
    try:
        subprocess.run([*command, "up", "--build", "--detach"], cwd=folder, check=True)
        yield Project(engine, name)
    finally:
        subprocess.run([*command, "logs", "--tail", "40"], cwd=folder, check=False)
        subprocess.run([*command, "down", "--volumes"], cwd=folder, check=True)


def test_a_fresh_clone_provisions_itself_and_trains(engine, clone, tmp_path):
    with up(engine, clone) as project:
        model, shop = project.model(), api.as_site(write_shop(tmp_path).dataset)
        assert largest_difference_um(model, api.simulate(shop, task=model.task, policy="one-owner"), shop) < 0.01

        lasting = ("proxy", "coordinator", "site-1", "site-2", "site-3")
        project.wait_for(lambda: all(project.state(each)["Health"]["Status"] == "healthy" for each in lasting))
        for service in lasting:
            assert project[service].exec_run("id -u").output.strip() == b"10001"
            assert project[service].attrs["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
        volumes = [mount["Name"] for each in lasting[1:] for mount in project[each].attrs["Mounts"]]
        assert len(volumes) == len(set(volumes)) == 8
        tools = project["site-2"].exec_run("cut -d, -f1 /data/tools.csv").output.decode().split()[1:]
        assert tools == [tool.name for tool in shop.tools if tool.labels["site"] == "plant-2"]
        assert b"ModuleNotFoundError" in project["site-2"].exec_run(["python3", "-c", "import torch"]).output
        assert project["site-2"].exec_run("touch /data/x").exit_code != 0
        assert json.loads(project["site-2"].exec_run("cat /state/enrolment.json").output)["name"] == "plant-2"
        assert project["proxy"].exec_run("grep -rl PRIVATE /state").output.split() == [b"/state/server.pem"]

        project.wait_for(lambda: project.state("site-2-page")["Health"]["Status"] == "healthy")
        key = tomllib.loads(project["site-2-page"].exec_run("cat service/keys.toml").output.decode())["viewer"]
        with httpx.Client(base_url="http://127.0.0.1:8002", trust_env=False) as page:
            assert page.get("/api/models").status_code == 401
            page.headers["Authorization"] = f"Bearer {key}"
            project.wait_for(lambda: [each["stage"] for each in page.get("/api/models").json()] == ["candidate"])

        project.wait_for(lambda: project.state("coordinator-page")["Health"]["Status"] == "healthy")
        key = tomllib.loads(project["coordinator"].exec_run("cat page/keys.toml").output.decode())["viewer"]
        with httpx.Client(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as page:
            status = page.get("http://127.0.0.1:8440/api/status").json()
        assert (status["state"], status["schedule"]["when"]) == ("running", "at 02:00 every day")

        project.wait_for(lambda: project.state("machine-page")["Health"]["Status"] == "healthy")
        key = tomllib.loads(project["machine-page"].exec_run("cat service/keys.toml").output.decode())["viewer"]
        with httpx.Client(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as page:
            project.wait_for(
                lambda: any(each["cuts"] for each in page.get("http://127.0.0.1:8000/api/machines").json())
            )


def test_a_dataset_trains_although_a_site_and_the_proxy_are_killed(engine, clone, data, fedwear, tmp_path):
    task = Task(model="sensor-cnn", training=Training(rounds=6, epochs=1))
    (tmp_path / "task.toml").write_text(task_toml(task))
    fedwear("compose", data / "nasa", "--task", tmp_path / "task.toml", "--out", tmp_path / "$out", cwd=clone)

    with up(engine, tmp_path / "$out") as project:
        project.wait_for_line("train", "Training: 2 of")
        project["site-2"].kill()
        project.wait_for_line("train", "Waiting for: B\n")
        project["site-2"].start()  # Docker restarts a container that crashed, but not one that it was told to kill

        project.wait_for_line("train", "Training: 4 of")
        project["proxy"].exec_run(["sh", "-c", "kill -9 $(cat /proc/1/task/1/children)"])
        model, dataset = project.model(), api.as_site(data / "nasa")
        assert project["proxy"].attrs["RestartCount"] == project["coordinator"].attrs["RestartCount"] == 1
    simulated = api.simulate(dataset, task=model.task, policy="one-owner")
    assert largest_difference_um(model, simulated, dataset) < 0.01
