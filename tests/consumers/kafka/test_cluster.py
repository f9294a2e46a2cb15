"""Three brokers under load. A group of each client works on the same topic, and neither may stall."""

import random
from contextlib import ExitStack

import numpy as np
import pytest
from kafka import TopicPartition

from idestream_core.transport.checkpoints import PROGRESS_KEY
from tests.broker.cluster import Cluster
from tests.broker.fixtures import LIBRARIES, need_programs
from tests.broker.messages import raw_admin, read_all, wait_until
from tests.broker.node import PROGRAMS

pytestmark = pytest.mark.kafka

PARTITIONS = 3
LONGEST_STALL = 30  # seconds; not a measure of speed: a client that has hung takes longer


@pytest.fixture
def cluster():
    need_programs(PROGRAMS)
    with Cluster() as running:
        yield running


class Operator:
    def __init__(self, cluster, sites):
        self.cluster, self.sites = cluster, sites
        self.chance = random.Random(0)

    def ask(self, request):
        with raw_admin(self.sites[0].connection) as admin:
            return request(admin)

    def partitions(self, topics=None):
        """Of all topics, Kafka's own included: each with its `leader_id`, `replica_nodes` and `isr_nodes`."""
        return {
            TopicPartition(topic["name"], partition["partition_index"]): partition
            for topic in self.ask(lambda admin: admin.describe_topics(topics))
            for partition in topic["partitions"]
        }

    def own_partitions(self):
        site = self.sites[0]
        names = [
            site.topic,
            *(f"{one.group}.{role}" for one in self.sites for role in ("assignments", "checkpoints")),
        ]
        return self.partitions([*names, "__consumer_offsets", "__transaction_state"])

    def coordinator(self):
        """Of the groups, since their offsets have one partition."""
        return self.partitions(["__consumer_offsets"])[TopicPartition("__consumer_offsets", 0)]["leader_id"]

    def reassign(self, replicas):
        self.ask(lambda admin: admin.alter_partition_reassignments(replicas))
        wait_until(lambda: not self.ask(lambda admin: admin.list_partition_reassignments()))

    def elect(self, leaders):
        self.reassign({where: [new, *({1, 2, 3} - {new})] for where, new in leaders.items()})

        def elected():
            self.ask(lambda admin: admin.elect_leaders(0, raise_errors=False))  # the preferred replicas
            return {where: one["leader_id"] for where, one in self.own_partitions().items()} == leaders

        wait_until(elected)

    def wait_in_sync(self):
        wait_until(
            lambda: all(len(p["isr_nodes"]) == len(p["replica_nodes"]) for p in self.partitions().values())
        )

    def wait_for_commits(self):
        for site in self.sites:
            site.wait_for_commits()


def kill_the_coordinator(operator):
    node = operator.cluster.nodes[operator.coordinator()]
    node.stop(kill=True)
    try:
        operator.wait_for_commits()
        operator.wait_for_commits()  # the first may have been under way
    finally:
        node.start()
    operator.wait_in_sync()


def restart_each_in_turn(operator):
    for node in operator.cluster.nodes.values():
        node.stop()
        node.start()
        operator.wait_in_sync()


def elect_other_leaders(operator):
    operator.elect({where: 1 + one["leader_id"] % 3 for where, one in operator.own_partitions().items()})


def move_partitions_off_their_leaders_and_back(operator):
    before = operator.own_partitions()
    operator.reassign({where: list({1, 2, 3} - {one["leader_id"]}) for where, one in before.items()})
    operator.wait_for_commits()
    operator.reassign({where: operator.chance.sample([1, 2, 3], 3) for where in before})


FAULTS = [
    kill_the_coordinator,
    elect_other_leaders,
    move_partitions_off_their_leaders_and_back,
    restart_each_in_turn,
]


def longest_stall(site):
    """Seconds between two commits of a partition."""
    commits = [
        one for one in read_all(site.connection, f"{site.group}.checkpoints") if one.key == PROGRESS_KEY
    ]
    times = ([one.timestamp for one in commits if one.partition == number] for number in range(PARTITIONS))
    return max(np.diff(each).max() for each in times) / 1000


@pytest.mark.parametrize("rounds", [1, pytest.param(5, marks=pytest.mark.soak)])
def test_no_fault_of_the_cluster_loses_repeats_or_stalls_anything(cluster, site_at, capfd, rounds):
    with ExitStack() as stack:
        sites = [stack.enter_context(site_at(cluster.address, name, name)) for name in LIBRARIES]
        for site in sites:
            site.create(PARTITIONS, replicas=3)
        operator = Operator(cluster, sites)
        with sites[0].load(rate=500):
            workers = [site.spawn(environment={}) for site in sites]
            operator.wait_for_commits()
            for _ in range(rounds):
                for fault in operator.chance.sample(FAULTS, len(FAULTS)):
                    fault(operator)
                    operator.wait_for_commits()
        for site, worker in zip(sites, workers, strict=True):
            worker.stop()
            stall = longest_stall(site)
            with capfd.disabled():
                print(f"\n{site.connection.library}: longest stall {stall:.1f} s")
            assert stall < LONGEST_STALL, worker.log
            site.assert_undisturbed()
