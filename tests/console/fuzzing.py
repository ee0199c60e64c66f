"""schemathesis on every operation of the OpenAPI description, against a daemon on loopback."""

from collections import Counter

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.support.daemon import served_dosers

# Made-up names would all end at `not_found`, so half of the requests get real ones.
_REAL = {
    "device": "doser-01",
    "devices": ["doser-02"],
    "run_id": "known",
    "action": "dispense",
    "name": "setpoint_c",
    "barcode": "P-1",
    "labware": "P-1",
}
_PLAN = {
    "experiment_id": "e",
    "operation_sequence": [{"step": "invoke", "device": "doser-01", "action": "prime"}],
}
_LAST = ("/api/stop", "/api/inventory_remove")


def fuzz(root, examples, start=0):
    """How often each HTTP status came, and the requests that met a server error."""
    statuses, errors = Counter(), []
    with served_dosers(root) as daemon, daemon.connect(token=daemon.token) as lab, requests.Session() as http:
        lab.call("start_run", run_id="known", plan=_PLAN)
        lab.call("inventory_add", barcode="P-1", kind="plate_96")
        http.trust_env, headers = False, {"Authorization": f"Bearer {daemon.token}"}
        schema = schemathesis.openapi.from_dict(
            http.get(f"{daemon.url}/openapi.json", headers=headers).json()
        )

        def send(case, real):
            if isinstance(case.body, dict):
                case.body |= {key: value for key, value in _REAL.items() if real and key in case.body}
                if case.path == "/api/wait" or "wait_s" in case.body:
                    case.body["wait_s"] = 0
            response = case.call(base_url=daemon.url, session=http, headers=headers, timeout=120)
            statuses[response.status_code] += 1
            if response.status_code >= 500:
                errors.append((case.path, case.body, response.text))

        operations = [each.ok() for each in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda each: each.path in _LAST):
            if operation.path != "/api/shutdown":
                _try(operation, send, examples, start)
    return statuses, errors


def _try(operation, send, examples, start):
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @seed(start)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.booleans())
    def run(case, real):
        send(case, real)

    run()
