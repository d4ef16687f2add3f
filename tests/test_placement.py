"""How work is portioned and placed."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from job_rig import rule_stages

from speado.experts.loading import Runtime
from speado.model import EXPERTS
from speado.pipeline.job.placement import Hardware, gpus_needed, place
from speado.pipeline.job.planning import Pace, gaps, groups
from speado.pipeline.job.units import Unit
from speado.pipeline.local import BATCH_CHARACTERS
from speado.pipeline.output.sources import Source
from speado.pipeline.settings import Settings


def stages_of(family="tagging", **settings):
    stages = rule_stages(Settings(**settings))
    for stage in stages[1:-1]:
        model = stage.spec.model
        stage.spec = replace(stage.spec, model=replace(model, manifest=replace(model.manifest, family=family)))
    return stages


def experts(hardware, **options):
    return place(stages_of(**options), hardware)[:3]


@pytest.mark.parametrize("cpus", [1, 2, 16])
def test_an_expert_that_reads_everything_can_use_every_core(cpus):
    assert experts(Hardware(cpus))[0].actors == cpus
    assert [pool.actors for pool in experts(Hardware(cpus), experts=EXPERTS)] == [cpus] * 3


def test_a_small_job_starts_no_more_actors_than_it_can_keep_busy():
    assert [pool.actors for pool in place(stages_of(), Hardware(64), 30_000)] == [3, 1, 1, 1]


def test_short_of_memory_actors_are_fewer_and_have_more_threads():
    pool = experts(Hardware(64, memory=16 * 2**30))[0]
    assert pool.actors <= 16
    assert pool.actors * pool.threads >= 64


@given(st.integers(1, 64), st.sampled_from(["tagging", "generative"]), st.sampled_from([(), EXPERTS]))
def test_the_experts_fit_on_any_number_of_gpus_and_leave_none_idle(gpus, family, named):
    pools = experts(Hardware(8 * gpus, gpus), family=family, experts=named)
    (share,) = {pool.gpus for pool in pools}
    assert sum(pool.actors for pool in pools) == gpus * int(1 / share)
    assert pools[0].actors >= pools[1].actors >= pools[2].actors >= 1


def test_gpus_go_by_load():
    assert [(pool.actors, pool.gpus) for pool in experts(Hardware(16, 1))] == [(1, 0.33)] * 3
    assert [pool.actors for pool in experts(Hardware(512, 64))] == [160, 16, 16]
    assert [(pool.actors, pool.gpus) for pool in experts(Hardware(64, 8), family="generative")] == [
        (6, 1),
        (1, 1),
        (1, 1),
    ]


def test_tensor_parallel_actors_take_whole_gpus():
    options = {"family": "generative", "runtime": Runtime(tensor_parallel=2)}
    assert gpus_needed(stages_of(**options)) == 6
    assert [(pool.actors, pool.gpus) for pool in experts(Hardware(64, 9), **options)] == [(2, 2), (1, 2), (1, 2)]


@pytest.mark.parametrize("speed", [100, 5000, 3_000_000])
def test_units_settle_at_a_few_seconds_of_work(speed):
    pace = Pace()
    for _ in range(10):
        pace.observe(Unit(characters=pace.size, seconds=Counter(plain=pace.size / speed)))
    assert 2 < pace.size / speed < 3 or pace.size == BATCH_CHARACTERS


@given(st.sets(st.integers(0, 29)))
def test_gaps_are_what_is_not_done(done):
    missing = [n for start, end in gaps([(n, n + 1) for n in done], 30) for n in range(start, end)]
    assert missing == sorted(set(range(30)) - done)


def test_a_hundred_thousand_small_files_make_few_tasks():
    assert len(list(groups([Source("", "", "", 500, None)] * 100_000))) == 50
