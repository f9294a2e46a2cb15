import numpy as np
import pytest

from idestream_core.models.clustering.merger import Local, Merger, Summary


def blob(cluster, x, y=0.0, *, row=1, spread=1.0, weight=500.0, live=True, features=("x", "y")):
    return Summary(cluster, row, live, weight, list(features), [x, y], [spread, spread], [10.0, 10.0])


def ids_of(merger, *pairs):
    return [merger.ids[Local(*pair)] for pair in pairs]


def test_the_same_cluster_gets_one_id_whatever_each_partition_calls_it():
    merger = Merger()
    merger.update([(0, blob(0, 0)), (0, blob(1, 20)), (1, blob(0, 20.2)), (1, blob(7, -0.1))])
    assert ids_of(merger, (0, 0), (1, 7), (0, 1), (1, 0)) == [0, 0, 1, 1]
    snapshot = merger.snapshot()
    assert [view.share for view in snapshot.clusters] == [0.5, 0.5]
    assert snapshot.clusters[1].centre == pytest.approx([20.1, 0])


def test_features_are_aligned_by_name():
    merger = Merger()
    merger.update(
        [
            (0, blob(0, 5, 50)),
            (1, blob(0, 50, 5, features=("Y", "x"))),
            (2, blob(0, 50, 1e6, features=("y", "z"))),
            (3, blob(0, 50, 5)),
            (4, blob(0, 5, 50, features=("a", "b"))),
        ]
    )
    assert ids_of(merger, *((partition, 0) for partition in range(5))) == [0, 0, 0, 1, 2]


def test_a_cluster_that_spans_two_swallows_neither_and_is_remapped_once_it_narrows():
    merger = Merger()
    merger.update([(0, blob(0, 10, spread=10, weight=900)), (1, blob(0, 0)), (1, blob(1, 20))])
    assert len(set(merger.ids.values())) == 3
    merger.update([(0, blob(0, 0, row=2)), (0, blob(1, 20, row=2))])
    assert ids_of(merger, (0, 0), (0, 1)) == ids_of(merger, (1, 0), (1, 1))


def test_ids_last_while_clusters_travel_and_partitions_report_in_turn():
    merger = Merger()
    merger.update([(0, blob(0, 0, row=0)), (1, blob(0, 0, row=0))])
    for row in range(1, 50):
        assert merger.update([(row % 2, blob(0, 5 * row, row=row))]) == ({}, [])


def test_a_cluster_that_settles_elsewhere_gets_an_id_of_its_own():
    merger = Merger()
    merger.update([(0, blob(0, 0)), (1, blob(0, 0)), (2, blob(0, 0))])
    for row in (2, 3):
        merger.update([(0, blob(0, 20, row=row))])
    assert ids_of(merger, (0, 0), (1, 0), (2, 0)) == [1, 0, 0]


def test_a_cluster_that_returns_anywhere_gets_its_old_id_and_a_new_one_a_fresh_id():
    merger = Merger()
    merger.update([(0, blob(0, 0)), (0, blob(1, 20))])
    _, events = merger.update([(0, blob(0, 0, row=2))])
    assert [(event.type, event.cluster) for event in events] == [("retired", 1)]
    changes, events = merger.update([(1, blob(0, 20)), (1, blob(1, 40))])
    assert changes == {(1, 0): 1, (1, 1): 2}
    assert [event.type for event in events] == ["revived", "born"]


def test_when_two_become_one_their_retired_members_follow():
    merger = Merger()
    merger.update([(0, blob(0, 0)), (1, blob(0, 20)), (2, blob(0, 20, live=False))])
    merger.update([(1, blob(0, 0.5, row=2))])
    assert len(set(merger.ids.values())) == 1


def test_a_restart_from_the_map_changes_nothing_and_reuses_no_id():
    summaries = [(partition, blob(n, 20 * n, row=n // 2)) for partition in (0, 1) for n in range(4)]
    first = Merger()
    first.update(summaries)
    second = Merger(first.ids, next_id=9)
    assert second.update(summaries) == ({}, [])
    assert second.update([(0, blob(4, -50, row=1))])[0] == {(0, 4): 9}


@pytest.mark.parametrize("dims", [2, 34, 256])
def test_young_clusters_are_matched_in_spite_of_sampling_error(dims):
    rng, merger, names = np.random.default_rng(0), Merger(), [f"f{i}" for i in range(dims)]
    for partition in range(6):
        for cluster in range(3):
            x = rng.normal(size=(20, dims)) + cluster * (3 + 8 / dims**0.5)
            summary = Summary(cluster, 1, True, 20, names, [*x.mean(axis=0)], [*x.std(axis=0)], [3.0] * dims)
            merger.update([(partition, summary)])
    assert all(found == local.cluster for local, found in merger.ids.items())
