"""A real Mosquitto, which each test starts on a loopback port."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress

import jinja2
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.service.helpers import wait_until


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Broker:
    """Mosquitto, with a client that is subscribed to every topic."""

    def __init__(self, program, directory):
        self.port = find_free_port()
        self.config_path = directory / "mosquitto.conf"
        self.config_path.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n")
        self.toml = f'[mqtt]\nhost = "127.0.0.1"\nport = {self.port}\n'
        self._command, self._process = [program, "-c", self.config_path], None

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        self.messages, subscribed = [], []
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe("#", 1)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = lambda _client, _data, message: self.messages.append((message.topic, message.payload))

        def try_connect():
            assert self._process.poll() is None
            with suppress(ConnectionError):
                return client.connect("127.0.0.1", self.port) == 0

        wait_until(try_connect)
        client.loop_start()
        wait_until(lambda: subscribed)

    def stop(self):
        if self._process and self._process.poll() is None:
            self._client.disconnect()
            self._client.loop_stop()
            self._process.kill()
            self._process.wait()

    def publish(self, topic, payload, retain=False, qos=1):
        text = payload if isinstance(payload, str) else json.dumps(payload)
        self._client.publish(topic, text, qos=qos, retain=retain).wait_for_publish(60)

    def get_payloads(self, topic):
        payloads = [payload for message_topic, payload in list(self.messages) if message_topic == topic]
        return [json.loads(payload) if payload.startswith(b"{") else payload.decode() for payload in payloads]

    def wait_for_payload(self, topic, predicate=bool, timeout_s=90):
        return wait_until(lambda: [payload for payload in self.get_payloads(topic) if predicate(payload)], timeout_s)[
            -1
        ]

    def wait_until_online(self):
        wait_until(lambda: self.get_payloads("cloche/status")[-1:] == ["online"])

    def get_entities(self):
        latest = {topic: payload for topic, payload in list(self.messages) if topic.endswith("/config")}
        return {topic: json.loads(payload) for topic, payload in latest.items() if payload}


def render_entities(broker, predicate):
    """Return each entity's state, and its attributes under its name with the suffix `.attributes`."""
    state, values = broker.wait_for_payload("cloche/east/state", predicate, timeout_s=30), {}
    for entity in broker.get_entities().values():
        name = entity["default_entity_id"].partition("cloche_east_")[2]
        for key, label in (("value_template", name), ("json_attributes_template", f"{name}.attributes")):
            if key in entity:
                values[label] = jinja2.Template(entity[key], undefined=jinja2.StrictUndefined).render(value_json=state)
        assert values[name] in entity.get("options", [values[name]])
    return values


@pytest.fixture(name="broker")
def create_broker(tmp_path):
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Mosquitto is not installed")
    broker = Broker(program, tmp_path)
    yield broker
    broker.stop()
