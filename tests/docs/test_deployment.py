"""docs/deployment.md, step by step, with the coordinator and three sites in folders of their own."""

import shutil
import zipfile
from contextlib import ExitStack

import pandas as pd
import pytest

from fedwear import load_site
from fedwear.partition import partition
from fedwear_common.data.folder.writing import write_site
from fedwear_common.deployment.service import Service
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.schedule import schedule_of
from fedwear_server.hosting.superlink import free_port
from tests.docs.manual import REPOSITORY, blocks_of, run


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_the_steps_lead_from_nothing_to_estimates_at_every_site_and_a_schedule(data, tmp_path):
    steps = iter(block for block in blocks_of(REPOSITORY / "docs/deployment.md") if block.language == "sh")
    (server := tmp_path / "coordinator").mkdir()
    sites = {tmp_path / site.name: site for site in partition(load_site(data / "nuaa"))}
    for folder, site in sites.items():
        write_site(site, folder / "my-site", link=False)

    def follow(*folders):
        for command in next(steps).commands():
            for folder in folders:
                run(command.replace("fed.example.com", f"127.0.0.1 --port {free_port()}"), folder, "y\n")

    def send(name):
        for folder in sites:
            shutil.copy(server / "fedwear-server" / name, folder)

    with ExitStack() as stack:
        for state in (server / "fedwear-server", *(folder / "fedwear-site" for folder in sites)):
            stack.callback(Service(state).stop)
        follow(server)
        send("invitation.json")
        follow(*sites)
        (server / "requests").mkdir()
        for folder in sites:
            shutil.copy(folder / "fedwear-site/join-request.json", server / "requests" / f"{folder.name}.json")
        follow(server)
        send("roster.json")
        follow(*sites)
        follow(server)
        follow(*sites)
        follow(server)

    assert schedule_of(Coordinator(server / "fedwear-server")).cron == "0 2 * * sun"
    assert zipfile.is_zipfile(server / "coordinator.zip")
    for folder, site in sites.items():
        assert len(pd.read_csv(folder / "wear.csv")) == len(list(site.cuts()))
