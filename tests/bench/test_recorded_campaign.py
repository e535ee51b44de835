"""The scale benchmarks' simulation is true to the recording."""

import statistics

import pytest
from bench.recorded_campaign import LANDSCAPES, fleet, true_times

RECORDED = LANDSCAPES[0]


def test_an_exhaustive_search_meets_the_recorded_configs_and_times():
    with fleet(hosts=2, cards=2, slots=1024, landscapes=[RECORDED]) as bench:
        bench.submit(1, "--batch-sizes=16", "--search=exhaustive", "--space=BLOCK_SIZE_M=16,32,64")
        outcome = bench.finish()
        explored = bench.cluster.sql(
            """SELECT config, time_us FROM trials JOIN tasks ON tasks.id = task_id
               JOIN configs ON configs.id = config_id WHERE NOT tasks.final AND NOT calibration"""
        )
        assert bench.value("SELECT simulated FROM releases") is True
    times = {frozenset(config.items()): time_us for config, time_us in explored}
    recorded = {
        config: time_us
        for config, time_us in true_times(RECORDED)[16].items()
        if dict(config)["BLOCK_SIZE_M"] <= 64
    }
    assert times.keys() == recorded.keys()
    ratios = [times[config] / recorded[config] for config in times if times[config]]
    assert statistics.median(ratios) == pytest.approx(1, abs=0.01)
    assert 1 <= outcome.regret < 1.03
    # A card cannot have worked for longer than the campaign took.
    assert 0.001 * len(ratios) < outcome.breakdown["timing"] < 4 * outcome.seconds
