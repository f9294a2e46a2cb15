from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from idestream_core.transport.clients.confluent import _Link
from idestream_core.transport.clients.failures import Retriable


def raised_through_callbacks(error, callbacks):
    """As Python reports a callback that ran while `error` was pending."""
    for _ in range(callbacks):
        wrapper = SystemError("returned a result with an exception set")
        wrapper.__cause__, error = error, wrapper
    with _Link(SimpleNamespace(servers="broker:9092", chosen={})).translated():
        raise error


@pytest.mark.parametrize("callbacks", [0, 1, 3])
def test_a_fenced_producer_may_start_again_however_many_deliveries_were_reported_meanwhile(callbacks):
    with pytest.raises(Retriable):
        raised_through_callbacks(KafkaException(KafkaError(KafkaError._FENCED, fatal=True)), callbacks)


def test_another_system_error_is_not_taken_for_kafkas():
    with pytest.raises(SystemError):
        raised_through_callbacks(MemoryError(), 1)
