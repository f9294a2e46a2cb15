import logging

from kafka import errors

from idestream_core.transport import client


def test_a_last_attempt_that_runs_out_of_time_does_not_hide_a_refused_login(monkeypatch):
    monkeypatch.setattr(client._complaint, "cause", None)
    for error in (
        errors.KafkaConnectionError("socket disconnected"),
        errors.RequestTimedOutError("Request timed out after 274 ms"),
    ):
        logging.getLogger("kafka.net.manager").warning("Bootstrap failed: %s", error)
    connection = client.Connection("127.0.0.1:9", {"security_protocol": "SASL_SSL"})
    assert "refused the login" in str(connection.explain(errors.KafkaTimeoutError()))
