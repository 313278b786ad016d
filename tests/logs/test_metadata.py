import json

import pytest
from pandas.testing import assert_frame_equal

from cloche.messages import Message
from tests.logs.helpers import read_contents


def test_attrs_have_the_documented_keys_and_round_trip_through_json(climate):
    attrs = read_contents((climate.air_temp * 1.8 + 32).to_frame("temp"), step="10min").attrs
    [note] = attrs["notes"]
    assert json.loads(json.dumps(attrs)) == attrs
    assert attrs == {
        "step": "10min",
        "zone": None,
        "gaps": {},
        "probe_range": None,
        "faults": {},
        "dropped": {},
        "files": ["log0.csv"],
        "columns": [
            {"source": "time", "name": None, "reason": "time"},
            {"source": "temp", "name": "air_temp", "reason": "header", "unit": "°C", "from": "°F"},
        ],
        "date_order": None,
        "notes": [{"kind": "assumed_unit", "text": note["text"], "count": 1, "message": note["message"]}],
        "options": {"step": "10min"},
        "end": "2024-03-13T23:50:00",
    }
    message = Message.from_document(note["message"])
    assert message.format() == note["text"]
    assert "没有注明单位" in message.format("zh")


@pytest.mark.parametrize(
    "like",
    [
        {},
        {"simulated": True},
        {"columns": {"air_temp": "室温"}, "timezone": "Asia/Shanghai"},
        {"columns": [{"source": "air_temp", "name": "air_temp", "from": "unknown"}], "date_order": None},
        {"options": {"columns": {"co2": "absent"}, "unknown": 1}},
    ],
)
def test_like_tolerates_missing_and_unknown_keys(climate, like):
    log = read_contents(climate, like=like)
    assert_frame_equal(log, climate)
    assert log.attrs["options"] == like.get("options", {})
