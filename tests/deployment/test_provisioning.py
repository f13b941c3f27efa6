"""Setting a federation up, with no process running."""

import json
import shutil
import socket
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from fedwear import api
from fedwear.containers.compose import render, write_compose
from fedwear.containers.provision import provision
from fedwear.main import app
from fedwear.partition import partition
from fedwear.shop import Design, shop_in_memory
from fedwear_client.federation.policy import policy_named
from fedwear_client.federation.state import open_state
from fedwear_client.node.enrolment import approve, enrol, review
from fedwear_client.node.folder import Node
from fedwear_common.data.digest import digest
from fedwear_common.data.folder.writing import write_site
from fedwear_common.deployment.documents import Address, Invitation, JoinRequest
from fedwear_common.errors import UserError
from fedwear_common.models.inputs import with_inputs
from fedwear_common.task.task import ChannelInput, Inputs, Task
from fedwear_server.hosting import proxy
from fedwear_server.hosting.administration import add_sites, merge, remove_site, with_offered_inputs
from fedwear_server.hosting.child import Child
from fedwear_server.hosting.folder import create_coordinator, open_coordinator, renew
from fedwear_server.runs import create_run
from tests.deployment.harness import is_alive, process_tree
from tests.waiting import eventually

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def coordinator(tmp_path):
    return create_coordinator(tmp_path / "coordinator", "fed.example.com", 8443)


@pytest.fixture
def nodes(coordinator, shop, tmp_path):
    for folder in shop.sites:
        enrol(tmp_path / folder.name, coordinator.invitation(), folder)
    return [Node(tmp_path / folder.name) for folder in shop.sites]


def test_the_commands_lead_from_nothing_to_an_approved_roster(fedwear, shop, tmp_path):
    invited = fedwear("server", "init", "fed.example.com", cwd=tmp_path).stdout
    enrolled = fedwear("site", "enrol", "fedwear-server/invitation.json", shop.sites[0], cwd=tmp_path).stdout
    assert invited.split()[-1] in enrolled  # the fingerprint
    assert "channel force_x" in enrolled
    fedwear("server", "add-site", "fedwear-site/join-request.json", cwd=tmp_path)

    fedwear("site", "approve", "fedwear-server/roster.json", cwd=tmp_path, input="n\n", code=1)
    assert not (tmp_path / "fedwear-site" / "roster.json").exists()
    shown = fedwear("site", "approve", "fedwear-server/roster.json", cwd=tmp_path, input="y\n").stdout
    assert "plant-1: contributor (this site)" in shown
    assert (tmp_path / "fedwear-site" / "roster.json").exists()
    assert "fedwear server start" in fedwear("server", "run", cwd=tmp_path, code=2).stderr


def test_no_file_that_is_handed_over_holds_a_private_key(coordinator, nodes):
    add_sites(coordinator, [node.request_file for node in nodes])
    handed = "".join(
        p.read_text() for p in (coordinator.invitation_file, coordinator.roster_file, nodes[0].request_file)
    )
    private = json.loads((nodes[0].folder / "keys.json").read_text())
    assert not any(secret in handed for secret in ("PRIVATE", private["signing"], private["agreement"]))


def test_a_second_init_does_not_replace_the_authority(coordinator):
    before = coordinator.authority_key_file.read_bytes()
    with pytest.raises(UserError, match="holds a coordinator already"):
        create_coordinator(coordinator.folder, "other.example.com", 8443)
    assert coordinator.authority_key_file.read_bytes() == before


@pytest.mark.parametrize("host", ["https://fed.example.com", "fed.example.com:8443", "a b", "x; }", "", "fe80::1%a;"])
def test_what_is_no_host_is_refused_before_anything_is_written(host, tmp_path):
    with pytest.raises(UserError, match="neither a host name nor an IP address"):
        create_coordinator(tmp_path / "new", host, 8443)
    assert not (tmp_path / "new").exists()


def test_an_ipv6_address_is_bracketed():
    assert str(Address(host="FD00::0001", port=443)) == "[fd00::1]:443"


def test_a_moved_coordinator_keeps_its_roster_and_the_sites_their_keys(coordinator, nodes, shop):
    roster = add_sites(coordinator, [node.request_file for node in nodes])
    renew(coordinator, "new.example.com", 443)
    enrol(nodes[0].folder, coordinator.invitation(), shop.sites[0])

    assert str(nodes[0].enrolment().invitation.address) == "new.example.com:443"
    assert add_sites(coordinator, [nodes[0].request_file]) == roster


def test_sites_are_added_all_or_none(coordinator, nodes, shop, tmp_path):
    enrol(tmp_path / "twin", coordinator.invitation(), shop.sites[0])
    with pytest.raises(UserError, match="two sites are called plant-1"):
        add_sites(coordinator, [nodes[0].request_file, Node(tmp_path / "twin").request_file])
    assert coordinator.roster().names == ()


def test_a_request_to_another_coordinator_is_refused(nodes, tmp_path):
    with pytest.raises(UserError, match="another coordinator's invitation"):
        add_sites(create_coordinator(tmp_path / "other", "fed.example.com", 8443), [nodes[0].request_file])


def test_a_run_under_way_holds_up_a_new_site_but_not_a_revocation(coordinator, nodes):
    roster = add_sites(coordinator, [node.request_file for node in nodes[:2]])
    run = create_run(coordinator.folder, with_offered_inputs(Task(), coordinator), roster)
    with pytest.raises(UserError, match="is under way"):
        add_sites(coordinator, [nodes[2].request_file])
    assert remove_site(coordinator, "plant-2").names == ("plant-1",)
    assert run.status().phase == "failed"


def test_the_owner_is_shown_what_changed_in_a_roster(coordinator, nodes, shop, tmp_path):
    approve(nodes[0], add_sites(coordinator, [node.request_file for node in nodes]))
    for name in ("plant-2", "plant-3"):
        remove_site(coordinator, name)
    for name in ("plant-2", "plant-4"):
        enrol(tmp_path / "new" / name, coordinator.invitation(), shop.sites[1], name=name)
    lines = review(nodes[0], add_sites(coordinator, sorted((tmp_path / "new").glob("*/join-request.json"))))
    assert lines[2:5] == [
        "  plant-2: contributor (its keys or role changed)",
        "  plant-4: contributor (new)",
        "  plant-3: removed",
    ]


def test_a_roster_is_not_approved_under_another_fingerprint_or_role(coordinator, nodes, shop, tmp_path):
    receiver = enrol(tmp_path / "receiver", coordinator.invitation(), shop.sites[0], name="R", role="receiver")
    assert receiver.inputs is None
    roster = add_sites(coordinator, [nodes[0].request_file])
    with pytest.raises(UserError, match="different roster"):
        approve(nodes[0], roster, roster.adding(receiver.member).fingerprint())
    with pytest.raises(UserError, match="does not list R as a receiver"):
        approve(Node(tmp_path / "receiver"), roster.adding(receiver.member.model_copy(update={"role": "contributor"})))
    assert not list(tmp_path.glob("[pr]*/roster.json"))
    approve(nodes[0], roster, roster.fingerprint().upper().replace("-", " "))


@given(cut=st.integers(0, 600), junk=st.binary(max_size=8))
def test_a_damaged_document_is_read_or_explained(tmp_path_factory, cut, junk):
    folder = tmp_path_factory.getbasetemp() / "documents"
    if not folder.exists():
        enrol(folder, create_coordinator(folder, "fed.example.com", 8443).invitation(), None, name="R", role="receiver")
    for kind, name in ((Invitation, "invitation.json"), (JoinRequest, "join-request.json")):
        content = (folder / name).read_bytes()
        (folder / "damaged").write_bytes(content[:cut] + junk + content[cut + 4 :])
        try:
            assert isinstance(kind.load(folder / "damaged"), kind)
        except UserError as error:
            assert kind.KIND in error.problems[0].cause  # noqa: PT017


def test_the_offers_of_a_datasets_sites_merge_into_its_own_inputs():
    dataset = shop_in_memory(Design(sites=5))
    offers = [with_inputs(Task(), site).inputs for site in partition(dataset)]
    assert merge(offers) == with_inputs(Task(), dataset).inputs


def test_merged_inputs_suit_the_slowest_site_and_the_usual_unit():
    def offer(rate_hz, unit, **more):
        channels = (ChannelInput(name="Fx", kind="force", unit=unit),)
        return Inputs(sample_rate_hz=rate_hz, band_edges_hz=(0, rate_hz / 2), channels=channels, **more)

    offers = [Inputs(age_unit="cuts"), *[offer(900, None)] * 3, offer(500, "kN"), offer(800, "N"), offer(800, "N")]
    assert merge(offers) == offer(500, "N", age_unit="cuts")


def test_a_site_may_keep_its_inputs_to_itself(coordinator, shop, tmp_path):
    enrol(tmp_path / "shy", coordinator.invitation(), shop.sites[0], offer_inputs=False)
    assert "force" not in Node(tmp_path / "shy").request_file.read_text()
    add_sites(coordinator, [Node(tmp_path / "shy").request_file])
    with pytest.raises(UserError, match="fedwear task SITE"):
        with_offered_inputs(Task(), coordinator)


def test_start_explains_a_missing_nginx_and_a_taken_port(fedwear, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        create_coordinator(tmp_path, "127.0.0.1", taken.getsockname()[1])
        assert "cannot be opened" in fedwear("server", "start", "--state", tmp_path, code=2).stderr
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(UserError, match="apt install nginx"):
        proxy.find_nginx()


def test_a_folder_has_one_service_at_a_time(coordinator):
    assert not coordinator.service.stop()
    with coordinator.service.claimed(), pytest.raises(UserError, match="already running"):
        coordinator.service.start(["false"], ready=lambda: True)
    with pytest.raises(UserError, match=r"did not start \(no licence\)"):
        coordinator.service.start([sys.executable, "-c", "exit('no licence')"], ready=lambda: False)


def test_a_long_log_is_set_aside_while_its_writers_go_on(coordinator):
    service = coordinator.service
    with service.log.open("ab", buffering=0) as log:
        log.write(bytes(10_000_001))
        service.trim_log()
        log.write(b"next")
    assert service.log.read_bytes() == b"next"
    assert (coordinator.folder / "log.old.txt").stat().st_size == 10_000_001


def test_a_child_that_ignores_the_request_to_end_is_killed_with_its_own_children(tmp_path):
    child = Child(["sh", "-c", 'trap "" TERM; sleep 600 & echo $$ > "$0"; wait', tmp_path / "id"])
    eventually(lambda: (tmp_path / "id").exists() and (tmp_path / "id").read_text())
    family = process_tree(int((tmp_path / "id").read_text()))
    child.close()
    assert len(family) == 3
    eventually(lambda: not any(map(is_alive, family)), 10)


@pytest.mark.parametrize("name", ["nasa", "nuaa", "matwi-readings", "photos"])
def test_a_written_site_folder_holds_the_same_data(data, name, tmp_path):
    site = api.as_site(data / name)
    site = site.with_tools(replace(tool, labels={}) for tool in site.tools[:2])
    write_site(site, tmp_path)
    assert digest(api.as_site(tmp_path)) == digest(site)


def test_the_repositorys_compose_file_is_the_one_that_would_be_written():
    assert (REPOSITORY / "docker-compose.yml").read_text() == render(3, [], dataset=None, source=Path(), task=None)


def test_a_compose_file_for_n_sites_provisions_each_with_its_own_tools(shop, tmp_path):
    dataset = shutil.copytree(shop.dataset, tmp_path / 'a: "$HOME" #')
    assert CliRunner().invoke(app, ["compose", str(dataset), "--sites", "4", "--out", str(tmp_path)]).exit_code == 0
    services = yaml.safe_load((tmp_path / "docker-compose.yml").read_text())["services"]
    assert services["provision"]["volumes"][0]["source"] == str(dataset).replace("$", "$$")
    assert services["site-4"]["volumes"] == ["site-4-state:/state", "site-4-data:/data:ro"]

    *_, spelling = services["provision"]["command"]
    assert provision(tmp_path, dataset, spelling) == ["site-1", "site-2", "site-3", "site-4"]
    assert provision(tmp_path, None) == list(open_coordinator(tmp_path / "coordinator").roster().names)
    for site in partition(api.as_site(dataset), "even:4"):
        assert [t.name for t in api.as_site(tmp_path / site.name / "data").tools] == [t.name for t in site.tools]


@pytest.mark.parametrize(("model", "extra"), [("features", "${FEDWEAR_EXTRA:-}"), ("sensor-cnn", "torch")])
def test_a_compose_file_builds_an_image_with_torch_for_a_network(shop, tmp_path, model, extra):
    write_compose(shop.dataset, tmp_path, Task(model=model), source=REPOSITORY)
    services = yaml.safe_load((tmp_path / "docker-compose.yml").read_text())["services"]
    assert services["provision"]["build"]["args"]["EXTRA"] == extra
    assert {"fedwear-torch" in service["image"] for service in services.values()} == {extra == "torch"}


def test_a_compose_file_needs_three_sites(shop, tmp_path):
    with pytest.raises(UserError, match="hides nothing"):
        write_compose(shop.dataset, tmp_path, Task(), column="even:2")


def test_the_one_owner_policy_is_chosen_at_enrolment_and_keeps_the_owners_other_rules(shop, fedwear, tmp_path):
    invitation = create_coordinator(tmp_path / "coordinator", "fed.example.com", 8443).invitation_file
    fedwear("site", "enrol", invitation, shop.sites[0], "--policy", "one-owner", "--state", tmp_path / "state")
    state = open_state(tmp_path / "state")
    assert state.policy() == policy_named("one-owner")

    (state.folder / "policy.toml").write_text(policy_named("one-owner", budget_epsilon=4).to_toml())
    enrol(state.folder, Invitation.load(invitation), shop.sites[0])
    assert state.policy().one_owner
    enrol(state.folder, Invitation.load(invitation), shop.sites[0], policy="default")
    assert state.policy() == policy_named("default", budget_epsilon=4)
    assert [entry.asked for entry in state.audit.entries()][-1] == "the owner chooses the default policy"
