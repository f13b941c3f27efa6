"""Who may ask what."""

import tomllib

import pytest

from tests.client.service.harness import serve

NEW_TOOL = {"name": "T1"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_another_web_page_can_neither_read_nor_write(service, headers, status):
    service.call("POST", "/tools", NEW_TOOL, headers=headers, status=status)
    service.call("GET", "/export", headers=headers, status=status)
    service.call("GET", "/tools/T1", status=404)


def test_input_past_its_limit_is_refused(service):
    service.call("POST", "/tools", {"name": "x" * 2_000_000}, status=413)
    tool = service.get("/tools?show=retired")["tools"][0]["id"]
    blocks = (bytes(1_000_000) for _ in range(21))
    service.call("POST", f"/tools/{tool}/job/program?filename=a.nc", content=blocks, status=413)


def test_any_address_but_loopback_needs_a_key(shop, tmp_path):
    from fedwear_client.service.serving import Listening, open_service

    # It is closed again before it has accepted anything.
    with open_service(shop.dataset, tmp_path, Listening("0.0.0.0", 0)) as serving:
        assert serving.keys is not None


def test_one_key_views_and_the_other_edits(shop, tmp_path):
    with serve(shop.dataset, tmp_path, "--login") as service:
        path = tmp_path / "service" / "keys.toml"
        keys = tomllib.loads(path.read_text())
        viewer, editor = ({"Authorization": f"Bearer {keys[role]}"} for role in ("viewer", "editor"))
        assert path.stat().st_mode & 0o077 == 0

        service.call("GET", "/tools", status=401)
        service.call("GET", "/tools", headers={"Authorization": "Bearer wrong"}, status=401)
        assert [service.http.get(each).status_code for each in ("/", "/metrics", "/health")] == [303, 401, 200]
        service.call("GET", "/tools", headers=viewer)
        service.call("GET", "/export", headers=viewer, status=403)
        service.call("POST", "/tools", NEW_TOOL, headers=viewer, status=403)
        service.call("POST", "/tools", NEW_TOOL, headers=editor, status=201)

        service.call("PUT", "/session", {"key": keys["viewer"].upper().replace("-", " ")})
        assert service.get("/tools/T1")["name"] == "T1"
        service.call("DELETE", "/session")
        service.call("GET", "/tools", status=401)
