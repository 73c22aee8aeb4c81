"""Run `python3 -m unittest`. It starts the receiver, and sends it requests as the gateway would."""

import base64
import os
import socket
import subprocess
import sys
import time
import unittest
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path

from standardwebhooks.webhooks import Webhook


def new_secret() -> str:
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def send(port: int, secret: str) -> int:
    """Returns the status of the receiver's answer, or 0 if it is not listening."""
    event_id, now, body = "msg_1", datetime.now().astimezone(), '{"type":"webhook.test"}'
    headers = {
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(event_id, now, body),
    }
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("POST", "/hook", body, headers)
        except ConnectionRefusedError:
            return 0
        return connection.getresponse().status


class ReceiverTest(unittest.TestCase):
    def test_it_handles_a_signed_event_and_refuses_a_forged_one(self) -> None:
        port, secret = free_port(), new_secret()
        environment = os.environ | {"APP_PORT": str(port), "WEBHOOK_FORWARD_SECRET": secret}
        receiver = subprocess.Popen([sys.executable, Path(__file__).with_name("receiver.py")], env=environment)
        self.addCleanup(receiver.wait)
        self.addCleanup(receiver.kill)
        deadline = time.monotonic() + 60
        while send(port, new_secret()) == 0:
            self.assertTrue(receiver.poll() is None and time.monotonic() < deadline, "the receiver does not listen")
            time.sleep(0.05)

        self.assertEqual(send(port, secret), 204)
        self.assertEqual(send(port, new_secret()), 401)
