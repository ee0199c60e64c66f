import socket
import subprocess
import sys

import pytest

from hardware_mcp import catalog
from hardware_mcp.llm import Garbled, configured
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import ModelSettings
from tests.support.models import SILENCE, ChatServer

SCHEMA = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


def reply(server, lab, turns=("hello",), **settings):
    settings = ModelSettings.model_validate({"name": "tiny", "url": server.url, **settings})
    return configured(settings, lab).reply("Be brief.", turns, SCHEMA)


def test_a_server_gets_the_turns_the_schema_and_the_key_but_no_tool(server, tmp_path):
    (tmp_path / "key").write_text("sesame-1\n", encoding="utf-8")
    server.script({"colour": "蓝"})
    assert reply(server, tmp_path, ["一", "two", "three"], key={"secret_ref": "file:key"}) == {"colour": "蓝"}
    ((headers, body),) = server.requests
    assert headers["Authorization"] == "Bearer sesame-1"
    said = [(each["role"], each["content"]) for each in body["messages"]]
    assert said == [("system", "Be brief."), ("user", "一"), ("assistant", "two"), ("user", "three")]
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["colour"]
    assert "tools" not in body


def test_another_providers_key_never_goes_to_a_server(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    server.script({"colour": "red"})
    reply(server, tmp_path)
    assert "private" not in server.requests[0][0]["Authorization"]


def test_a_server_on_this_computer_is_not_asked_through_the_proxy(server, tmp_path, monkeypatch):
    with ChatServer() as proxy:
        for name, value in (("http_proxy", proxy.url.removesuffix("/v1")), ("no_proxy", "")):
            monkeypatch.setenv(name, value)
        proxy.script({"colour": "blue"})
        server.script({"colour": "red"})
        assert reply(server, tmp_path) == {"colour": "red"}


def test_a_named_provider_gets_its_key_and_the_schema(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MY_KEY", "sesame-3")
    server.script({"colour": "red"})
    got = reply(server, tmp_path, name="openai-chat:tiny", url=None, key={"secret_ref": "env:MY_KEY"})
    assert got == {"colour": "red"}
    assert server.requests[0][0]["Authorization"] == "Bearer sesame-3"


@pytest.mark.parametrize("text", ["Gladly!", '{"colour": "re', "[]", ""])
def test_what_is_no_object_is_garbled(server, tmp_path, text):
    server.script(text)
    with pytest.raises(Garbled):
        reply(server, tmp_path)


def test_a_slow_model_is_given_up(server, tmp_path):
    server.script(SILENCE)
    with pytest.raises(Refused, match=r"no answer within 0\.3 s"):
        reply(server, tmp_path, timeout_s=0.3)


def test_a_server_that_is_down_is_named(server, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Refused, match="tiny cannot be used"):
            reply(server, tmp_path, url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")


def test_a_servers_error_does_not_repeat_the_key(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sesame-2")
    server.script(401)
    with pytest.raises(Refused, match=r"401.*\[secret\]"):
        reply(server, tmp_path, key={"secret_ref": "env:MY_KEY"})


def test_an_unknown_provider_is_named(server, tmp_path):
    with pytest.raises(Refused, match="nobody"):
        reply(server, tmp_path, name="nobody:tiny", url=None)


def test_a_plain_key_fails_the_check_unrepeated(tmp_path):
    (tmp_path / "lab.yaml").write_text("model: {name: 'openai:x', key: sesame}", encoding="utf-8")
    (mistake,) = catalog.check(tmp_path)
    assert mistake.code == "plain_secret"
    assert "sesame" not in mistake.message


def test_the_library_is_loaded_only_for_a_reply():
    code = "import sys, hardware_mcp.llm; sys.exit('pydantic_ai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
