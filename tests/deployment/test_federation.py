"""One running federation on the simulated shop. Each test leaves it as it was, but for the last two."""

import http.client
import os
import signal
import socket
import ssl
import subprocess
import time
import tomllib
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pandas as pd
import pytest
import tomli_w
from flwr.app import Message, RecordDict
from flwr.cli.build import build_fab_from_files
from playwright.sync_api import expect
from scipy.signal import resample_poly

from fedwear import api
from fedwear_client.federation.state import POLICY, delivered_models
from fedwear_client.node import preflight
from fedwear_client.node.enrolment import enrol
from fedwear_client.node.folder import Node
from fedwear_common.deployment.certificates import Identity, issue, new_authority
from fedwear_common.deployment.documents import Address
from fedwear_common.errors import UserError
from fedwear_common.models.inputs import with_inputs
from fedwear_common.task.task import Task
from fedwear_server.hosting import proxy
from fedwear_server.hosting.administration import presence
from fedwear_server.hosting.link_control import MANIFEST, TOKEN_HEADER
from fedwear_server.hosting.superlink import free_port
from tests.client.service.conftest import page  # noqa: F401
from tests.client.service.harness import serve
from tests.deployment.harness import Federation, is_alive, largest_difference_um, listening
from tests.waiting import eventually

LOOPBACK = "0100007F"


def translate(original, folder):
    """The same site with German names, forces in kN, and twice the sample rate."""
    settings, cuts = tomllib.loads((original / "site.toml").read_text()), pd.read_csv(original / "cuts.csv")
    (folder / "recordings").mkdir(parents=True)
    for name in cuts["recording"]:
        signals = pd.read_parquet(original / name).astype(float)
        signals[["force_x", "force_y"]] /= 1000
        doubled = resample_poly(signals, 2, 1, padtype="mean")
        pd.DataFrame(doubled, columns=[f"Kanal {c}" for c in "VWXYZ"]).to_parquet(folder / name)
    for letter, channel in zip("VWXYZ", settings["channels"].values(), strict=True):
        channel.update(column=f"Kanal {letter}", unit="kN" if channel["kind"] == "force" else channel["unit"])
    settings["sample_rate_hz"] *= 2
    settings["categories"] = {"material": {f"Werkstoff {n}": name for n, name in enumerate(cuts["material"].unique())}}
    cuts["material"] = cuts["material"].map(
        {ours: theirs for theirs, ours in settings["categories"]["material"].items()}
    )
    cuts.to_csv(folder / "cuts.csv", index=False)
    (folder / "tools.csv").write_bytes((original / "tools.csv").read_bytes())
    (folder / "site.toml").write_text(tomli_w.dumps(settings))
    return folder


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@pytest.fixture(scope="module")
def https_proxy(tmp_path_factory):
    """A real forward proxy, which logs each tunnel."""
    folder, port = tmp_path_factory.mktemp("https-proxy"), free_port()
    (folder / "conf").write_text(f"Listen 127.0.0.1\nPort {port}\nLogLevel Connect\nBasicAuth plant secret\n")
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(["tinyproxy", "-d", "-c", folder / "conf"], stdout=log, stderr=log)
    eventually(lambda: proxy.is_listening(Address(host="127.0.0.1", port=port)))
    yield SimpleNamespace(url=f"http://plant:secret@127.0.0.1:{port}", port=port, log=folder / "log")
    process.kill()
    process.wait()


@pytest.fixture(scope="module")
def federation(shop, https_proxy, tmp_path_factory):
    """plant-1 has its own names, units and rate; plant-2 dials through the proxy."""
    folder = tmp_path_factory.mktemp("federation")
    with Federation(folder) as federation:
        federation.enrol(translate(shop.sites[0], folder / "translated" / "plant-1"))
        federation.enrol(shop.sites[1]).environment["HTTPS_PROXY"] = https_proxy.url
        federation.start(shop.sites[2:])
        yield federation


@pytest.fixture
def stranger(federation, tmp_path):
    """Checks the connection of a site that is not in the roster, with a changed invitation, and returns the line."""

    def check(**changes):
        enrol(tmp_path, federation.coordinator.invitation().model_copy(update=changes), None, name="X", role="receiver")
        with pytest.raises(UserError) as refusal:
            preflight.check_connection(Node(tmp_path))
        (line,) = str(refusal.value).splitlines()
        return line

    return check


def request(federation, port, method, path, body=b"", **headers):
    trust = ssl.create_default_context(cafile=federation.coordinator.authority_file)
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=trust, timeout=30)
    try:
        connection.request(method, path, body, {"Content-Type": "application/protobuf", **headers})
        return connection.getresponse().status
    finally:
        connection.close()


def served_certificate(federation):
    return ssl.get_server_certificate(("127.0.0.1", federation.port), timeout=30)


def test_a_site_with_other_names_units_and_rate_joins_by_its_mapping(federation, shop):
    before = snapshot(federation.sites["plant-1"].data)
    model, dataset = federation.train().model(), api.as_site(shop.dataset)

    assert model.task.inputs.sample_rate_hz == 1000
    assert [channel.unit for channel in model.task.inputs.channels[:2]] == ["N", "N"]
    untranslated = federation.expected(model.task, shop.sites)
    assert largest_difference_um(model, untranslated, dataset) < 10  # resampling twice blunts the highest band
    assert snapshot(federation.sites["plant-1"].data) == before


@pytest.mark.slow
def test_a_delivered_model_is_judged_and_adopted_on_the_page(federation, page):  # noqa: F811
    site = federation.sites["plant-3"]
    if not delivered_models(site.state):
        federation.train()
    eventually(lambda: delivered_models(site.state))
    with serve(site.data, site.state) as service:
        eventually(lambda: service.get("/models"))
        own = service.finished(service.call("POST", "/models", {"budget_s": 0, "with_shared": False})["number"])
        delivered = service.get("/models/1")
        assert (own["stage"], delivered["origin"]) == ("in use", "federated")
        assert delivered["standings"][1] == own["standings"][0] | {"name": "Model 2, in use"}

        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"{service.url}models")
        card = page.locator('[data-model="1"]')
        expect(card.locator(".judgement")).to_contain_text("model 2")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        card.get_by_role("button", name="Adopt").click()
        expect(card.locator("h2")).to_contain_text("In use")
        assert service.get("/models/2")["standings"][1]["name"] == "Model 1, in use"


@pytest.fixture
def without_levels(federation):
    """Otherwise an input that does not fit the task stays at the site, which refuses nothing."""
    policies = {site.state / POLICY: (site.state / POLICY).read_text() for site in federation.sites.values()}
    for path in policies:
        path.write_text("min_sites_per_input = 1\n")
    yield
    for path, rules in policies.items():
        path.write_text(rules)


def test_a_site_that_cannot_take_part_learns_why_and_the_run_fails(federation, without_levels):
    task = with_inputs(Task(), api.as_site(federation.sites["plant-1"].data))
    run = federation.train(task, code=1)

    assert (run.status().phase, run.status().exchanges, run.model()) == ("failed", 0, None)
    assert {problem.place for problem in run.status().problems} == {"site plant-2", "site plant-3"}
    assert "records at 1000 Hz, but the task needs 2000 Hz" in federation.sites["plant-3"]("status")


def test_a_site_dials_through_an_https_proxy(federation, https_proxy, stranger, monkeypatch):
    assert "plant-2" in federation.online()
    assert https_proxy.log.read_text().count(f"CONNECT 127.0.0.1:{federation.port}") >= 3  # two checks, the SuperNode

    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{https_proxy.port}")
    assert "the HTTPS proxy refused the connection (407" in stranger()
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    assert "no connection through the HTTPS proxy" in stranger()
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:port")
    assert "not the address of an HTTP proxy" in stranger()


def test_the_superlink_is_on_loopback_and_a_site_opens_no_port(federation):
    link_port = presence(federation.coordinator).link_port
    assert listening(federation.server.processes()) == {(LOOPBACK, link_port), (LOOPBACK, federation.port)}
    assert listening([federation.server.process("hosting.superlink")]) == {(LOOPBACK, link_port)}
    assert listening(federation.sites["plant-3"].processes()) == set()


def test_private_keys_are_for_their_owner_alone(federation):
    parties = [federation.server, *federation.sites.values()]
    files = [path for party in parties for path in party.state.rglob("*") if path.is_file()]
    keys = [path for path in files if b"PRIVATE KEY" in path.read_bytes() or path.name == "keys.json"]
    assert len(keys) == 3 + 2 * 3
    assert {path.stat().st_mode & 0o777 for path in keys} == {0o600}
    assert {party.state.stat().st_mode & 0o777 for party in parties} == {0o700}


def test_another_local_user_cannot_act_as_the_coordinator(federation):
    link_port, token_file = presence(federation.coordinator).link_port, federation.coordinator.link_token_file
    for path in ("/v1/control/list-nodes", "/v1/control/start-run", "/v1/runtime/acquire-task", "/v1/fleet/../x"):
        for headers in ({}, {TOKEN_HEADER: "wrong"}):
            assert request(federation, link_port, "POST", path, **headers) == 401, path
    own = {TOKEN_HEADER: token_file.read_text()}
    assert request(federation, link_port, "POST", "/v1/control/list-nodes", **own) == 200
    assert token_file.stat().st_mode & 0o777 == 0o600


def test_only_the_fleet_routes_pass_the_public_port(federation):
    for path in (
        "/v1/control/list-nodes",
        "/v1/control/start-run",
        "/v1/runtime/acquire-task",
        "/v1/fleet/../control/list-nodes",
        "/v1/fleet/%2e%2e/control/list-nodes",
        "/v1/fleet/..%2fcontrol%2flist-nodes",
        "//v1/control/list-nodes",
        "/docs",
    ):
        assert request(federation, federation.port, "POST", path) == 404, path
    assert request(federation, federation.port, "POST", "/v1/control/list-nodes/../../fleet/pull-messages") == 401
    assert request(federation, federation.port, "POST", "/v1/fleet/register-node") == 401
    assert request(federation, federation.port, "GET", "/v1/fleet/pull-messages") == 403


def test_an_oversized_request_is_refused_unread(federation):
    too_long = {"Content-Length": str(17 * 2**20)}
    assert request(federation, federation.port, "POST", "/v1/fleet/push-object", **too_long) == 413


def test_an_unknown_site_is_refused_and_nothing_of_it_keeps_running(federation, shop):
    unknown = federation.enrol(replace(api.as_site(shop.sites[0]), name="unknown"))
    del federation.sites["unknown"]
    assert "not registered" in unknown("start", code=2)
    assert not unknown.service.running


def test_preflight_names_a_wrong_authority_host_name_or_port(federation, stranger):
    assert "not from the authority (CA) in the invitation" in stranger(authority=new_authority().public_pem)
    assert "not for the host name localhost" in stranger(address=Address(host="localhost", port=federation.port))
    assert "closed or blocked" in stranger(address=Address(host="127.0.0.1", port=free_port()))


def test_preflight_names_a_port_that_stays_silent(stranger, monkeypatch):
    monkeypatch.setattr(preflight, "TIMEOUT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "a firewall probably blocks" in stranger(address=Address(host="127.0.0.1", port=silent.getsockname()[1]))


def test_preflight_names_another_version(stranger, monkeypatch):
    monkeypatch.setattr(preflight, "PROTOCOL", "99.0")
    assert "and this site 99.0" in stranger()


@pytest.mark.parametrize(("skew_s", "word"), [(60, "ahead of"), (-900, "behind")])
def test_preflight_names_a_wrong_clock(stranger, monkeypatch, skew_s, word):
    monkeypatch.setattr(preflight, "time", SimpleNamespace(time=lambda: time.time() + skew_s))
    assert f"s {word} the coordinator's" in stranger()


@pytest.mark.filterwarnings("ignore:GitWildMatchPattern")
def test_a_foreign_bundle_does_not_run(federation, tmp_path):
    marker = tmp_path / "marker"
    code = f"open({str(marker)!r}, 'w')\nserver = client = None\n"
    bundle, _ = build_fab_from_files({"pyproject.toml": MANIFEST.encode(), "apps.py": code.encode()})
    with federation.borrowed_grid(bundle=bundle) as grid:
        messages = [Message(RecordDict(), node_id, "train") for node_id in grid.get_node_ids()]
        replies = list(grid.send_and_receive(messages, timeout=120))

    assert [list(reply.content) for reply in replies] == [["fedwear"]] * 3  # the installed app's refusals
    assert not marker.exists()
    assert not list(federation.folder.rglob("apps.py"))


def test_a_certificate_is_renewed_on_request_and_before_it_expires(federation, stranger):
    coordinator, first = federation.coordinator, served_certificate(federation)
    federation.server("renew")
    eventually(
        lambda: served_certificate(federation) == Identity.load(coordinator.certificate_file).public_pem != first
    )

    expiring = issue(Identity.load(coordinator.authority_key_file), "127.0.0.1", life=timedelta(days=3))
    expiring.save(coordinator.certificate_file)
    eventually(lambda: Identity.load(coordinator.certificate_file).expires - expiring.expires > timedelta(days=300))
    eventually(lambda: served_certificate(federation) == Identity.load(coordinator.certificate_file).public_pem)
    assert "not registered" in stranger()  # so the old invitation still vouches for it


def test_killed_processes_are_replaced_and_the_sites_come_back(federation):
    old = [federation.server.process(word) for word in ("nginx: master", "hosting.superlink", "nginx: worker")]
    link_port = presence(federation.coordinator).link_port
    for process_id in old[:2]:
        os.kill(process_id, signal.SIGKILL)

    eventually(
        lambda: (now := presence(federation.coordinator)) and now.link_port != link_port and len(now.online) == 3
    )
    assert not any(map(is_alive, old))


def test_a_revoked_site_is_shut_out_at_once_and_the_others_must_approve_again(federation):
    revoked = federation.sites["plant-3"]
    federation.server("remove-site", "plant-3")
    assert "plant-3" not in federation.online()
    eventually(lambda: "not registered" in revoked.log())
    assert "not registered" in revoked("status", code=2)
    revoked("status", "--check", code=1)

    assert "fedwear site approve" in federation.server("run", code=1)


def test_no_process_outlives_a_stop_or_a_killed_supervisor(federation):
    stopped, killed = federation.sites["plant-1"], [federation.sites["plant-2"], federation.server]
    processes = stopped.processes()
    stopped("stop")
    eventually(lambda: not any(map(is_alive, processes)), 10)

    processes = [process_id for party in killed for process_id in party.processes()]
    assert len(processes) >= 2 + 8
    for party in killed:
        os.kill(party.service.process_id, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, processes)), 30)
    assert "stopped" in federation.server("status")
