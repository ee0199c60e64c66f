"""The official conformance suite. Much of it needs the tools and resources of its own sample server."""

import json
import re
from fnmatch import fnmatch

import pytest

from tests.server.served import NEW, OLD

SCENARIOS_THAT_DO_NOT_APPLY = {
    "prompts-get-*": "They name the sample's test_* prompts.",
    "completion-complete": "Completions are not declared.",
    "logging-set-level": "Logging is not declared.",
    "elicitation-*": "The server never asks a client anything: an approval is a person's.",
    "input-required-result-*": "The same, in the later revision.",
    "tools-call-*": "They call the sample's test_* tools. tests/server/ covers text, errors and progress.",
    "json-schema-2020-12": "It needs a sample tool with $ref. These schemas are flat on purpose.",
    "resources-read-*": "They read test:// URIs. test_clients.py reads the real ones.",
    "resources-templates-read": "It reads a test:// URI.",
    "resources-*subscribe": "They name a test:// URI. test_clients.py subscribes to a real one.",
    "server-sse-polling": "It needs a sample tool. Here a lost call is repeated by its action_id.",
    "http-custom-header-server-validation": "No tool has an argument that travels in a header.",
}
CHECKS_THAT_DO_NOT_APPLY = {
    "sep-2575-server-rejects-undeclared-capability": "No tool needs a capability of the client.",
    "sep-2575-missing-capability-http-400": "No tool needs a capability of the client.",
    "sep-2575-server-sends-tools-list-changed-on-subscription": "The tool list never changes.",
    "sep-2575-server-sends-prompts-list-changed-on-subscription": "Nor does the list of prompts.",
}
IN_BOTH = {
    "prompts-list",
    "tools-list",
    "resources-list",
    "dns-rebinding-protection",
    "server-sse-multiple-streams",
}
APPLY = {
    OLD: IN_BOTH | {"server-initialize", "server-session-lifecycle", "ping"},
    NEW: IN_BOTH | {"server-stateless", "caching", "http-header-validation", "sep-2164-resource-not-found"},
}


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_every_scenario_that_applies_passes(node, peeler_lab, tmp_path, revision):
    options = ["--suite", "all", "--spec-version", revision, "--output-dir", tmp_path]
    done = node("token_proxy.js", peeler_lab.url, peeler_lab.agent_token, *options)
    passed = set()
    for file in tmp_path.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]
        if any(fnmatch(scenario, pattern) for pattern in SCENARIOS_THAT_DO_NOT_APPLY):
            continue
        checks = json.loads(file.read_text(encoding="utf-8"))
        wrong = [each for each in checks if each["status"] in ("FAILURE", "WARNING")]
        assert [each for each in wrong if each["id"] not in CHECKS_THAT_DO_NOT_APPLY] == [], scenario
        if any(each["status"] == "SUCCESS" for each in checks):
            passed.add(scenario)
    assert passed == APPLY[revision], done.stdout[-2000:] + done.stderr[-2000:]
