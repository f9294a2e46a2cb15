import logging

import pytest
from kafka import errors

from idestream_core.errors import UserError
from idestream_core.transport.clients import kafka_python


def test_a_last_attempt_that_runs_out_of_time_does_not_hide_a_refused_login(monkeypatch):
    monkeypatch.setattr(kafka_python._last_error, "cause", None)
    for error in (
        errors.KafkaConnectionError("socket disconnected"),
        errors.RequestTimedOutError("Request timed out after 274 ms"),
    ):
        logging.getLogger("kafka.net.manager").warning("Bootstrap failed: %s", error)
    clients = kafka_python.Clients("127.0.0.1:9", {"sasl.mechanism": "PLAIN"}, None)
    with pytest.raises(UserError, match="refused the login"), clients.translated():
        raise errors.KafkaTimeoutError
