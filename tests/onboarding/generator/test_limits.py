"""The limits of generate-a-type.md, each at its number and one beyond."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from hardware_mcp.onboarding.generator import servers
from tests.onboarding.generator.support import generate, refusal

REAL = "<Basic>Real</Basic>"


def typed(tag, name, kind=REAL):
    return f"<{tag}><Identifier>{name}</Identifier><DataType>{kind}</DataType></{tag}>"


def feature(name, *members):
    return f"<Feature><Identifier>{name}</Identifier>{''.join(members)}</Feature>"


def written(lab, name, text):
    (file := lab.parent / name).write_text(text, encoding="utf-8")
    return file


@contextmanager
def sila_server(features, on_definition=lambda context: None):
    grpc = pytest.importorskip("grpc")
    from google.protobuf.wrappers_pb2 import BytesValue

    def wrapped(text):
        return BytesValue(value=BytesValue(value=text.encode()).SerializeToString()).SerializeToString()

    def names(request, context):
        return b"".join(wrapped(f"F{number}") for number in range(features))

    def definition(request, context):
        on_definition(context)
        name = BytesValue.FromString(BytesValue.FromString(request).value).value.decode()
        return wrapped(feature(name, typed("Property", f"Level{name}")))

    calls = {"Get_ImplementedFeatures": names, "GetFeatureDefinition": definition}
    handlers = {name: grpc.unary_unary_rpc_method_handler(call) for name, call in calls.items()}
    service = "sila2.org.silastandard.core.silaservice.v1.SiLAService"
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler(service, handlers)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"sila2://127.0.0.1:{port}", "--with", "tls=false"
        finally:
            server.stop(None).wait()


def test_a_sila_server_has_200_features_at_most(lab):
    with sila_server(201) as source:
        assert "more than 200 features" in refusal(lab, *source)
    with sila_server(200) as source:
        assert len(generate(lab, *source)["properties"]) == 200


def test_a_slow_sila_server_is_asked_no_more_once_the_time_is_up(lab, monkeypatch):
    asked = []

    def dawdle(context):
        asked.append(context)
        context.add_callback((left := threading.Event()).set)
        left.wait(2)

    monkeypatch.setattr(servers, "LIMIT_S", 0.5)
    with sila_server(3, dawdle) as source:
        message = refusal(lab, *source)
    assert len(asked) <= 1
    assert "within 0.5 s" in message


def test_a_sila_structure_has_8_levels_and_64_values_at_most(lab):
    def deep(levels):
        return f"<Structure>{typed('Element', 'In', deep(levels - 1))}</Structure>" if levels > 1 else REAL

    def wide(values):
        return f"<Structure>{''.join(typed('Element', f'V{n}') for n in range(values))}</Structure>"

    kinds = {"Deep": deep(8), "Deeper": deep(9), "Wide": wide(64), "Wider": wide(65)}
    text = feature("Tank", *(typed("Property", name, kind) for name, kind in kinds.items()))
    made = generate(lab, written(lab, "Tank.sila.xml", text))
    assert [name.partition("_")[0] for name in made["properties"]] == ["deep"] + ["wide"] * 64
    assert "nested too deeply" in made["questions"]["left_out"]
    assert "too large" in made["questions"]["left_out"]


def test_a_tool_s_result_has_4_levels_of_20_fields_at_most(lab):
    def deep(levels):
        return {"properties": {"in": deep(levels - 1)}} if levels else {"type": "number"}

    def wide(fields):
        return {"properties": {f"v{n}": {"type": "number"} for n in range(fields)}}

    output = {"properties": {"deep": deep(4), "deeper": deep(5), "wide": wide(20), "wider": wide(21)}}
    tools = [{"name": "status", "outputSchema": output, "annotations": {"readOnlyHint": True}}]
    made = generate(lab, written(lab, "tools.json", json.dumps(tools)))
    assert [name.partition("_")[0] for name in made["properties"]] == ["deep"] + ["wide"] * 20
