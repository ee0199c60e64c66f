import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.api.messages import MAX_DEPTH, MAX_REQUEST_BYTES, decode, encode, id_of
from hardware_mcp.model.errors import Refused


def nested(depth):
    return b'{"a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def padded(size):
    return b'{"a":"' + b"x" * (size - 8) + b'"}'


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (b"{nope", "not JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"a": {"dry_run": true, "dry_run": false}}', "'dry_run' twice"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b'{"a": "\\ud800"}', "UTF-8"),
        (b'{"a": ' + b"9" * 5000 + b"}", "digits"),
        (nested(MAX_DEPTH + 1), "nested"),
        (nested(200_000), "nested"),
        (padded(MAX_REQUEST_BYTES + 1), "larger"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_that_cannot_be_read_says_why(raw, words):
    with pytest.raises(Refused, match=words):
        decode(raw)


def test_requests_at_the_limits_are_read():
    assert decode(nested(MAX_DEPTH))
    assert decode(padded(MAX_REQUEST_BYTES))
    assert decode(b'\xef\xbb\xbf{"a": "\\ud83e\\uddea"}\r\n') == {"a": "🧪"}


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b'{"id": 7, "params": {', 7),
        (b'{"jsonrpc":"2.0","id":"a-1","method":', "a-1"),
        (b'{"method":"x","params":{"id":1,,},"jsonrpc":"2.0","id":9}\n', 9),
        (b'{"params":{"id":1}}', None),
    ],
)
def test_the_id_of_an_unreadable_request_is_never_one_of_its_arguments(raw, expected):
    assert id_of(raw) == expected


@given(st.binary(max_size=60) | st.text('{}[]":,\\ud80ia1 ', max_size=60).map(str.encode))
def test_any_bytes_are_read_or_refused(raw):
    id_of(raw)
    try:
        message = decode(raw)
    except Refused:
        return
    assert json.loads(encode(message)).keys() == message.keys()


def test_answers_are_one_line_of_unescaped_valid_json():
    assert encode({"a": "甲醇\n", "b": float("nan")}) == '{"a":"甲醇\\n","b":null}'.encode()
    assert json.loads(encode({"a": "\udc80"})) == {"a": "?"}
