"""Three nodes, with topics replicated as in production."""

from concurrent.futures import ThreadPoolExecutor

from tests.broker.node import HOST, Broker, free_ports, jars, new_cluster_id

HEAP = "256m"
REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
    "auto.leader.rebalance.enable": "false",
}


class Cluster:
    def __init__(self):
        ports, cluster_id = free_ports(6), new_cluster_id()
        voters = ",".join(f"{number}@{HOST}:{ports[2 + number]}" for number in (1, 2, 3))
        self.nodes = {
            number: Broker(
                ports[number - 1],
                settings=REPLICATED | {"node.id": number, "controller.quorum.voters": voters},
                controller_port=ports[2 + number],
                cluster_id=cluster_id,
                heap=HEAP,
            )
            for number in (1, 2, 3)
        }
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self):
        jars()
        try:
            with ThreadPoolExecutor(3) as pool:  # none is ready before there is a quorum
                list(pool.map(Broker.start, self.nodes.values()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            node.close()
