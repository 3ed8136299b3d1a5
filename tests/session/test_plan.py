import pytest
from support.runs import case, write_project

from harness.casefile.load import load_cases
from harness.probes.neighbourhood import Probing
from harness.results.records import Device
from harness.session.plan import Plan, settled_without_running
from harness.workers.options import Options
from harness.workers.tasks import pack, unpack

CPU = Device(kind="cpu", name="a CPU", memory_bytes=1 << 30)


@pytest.fixture
def tasks_of(tmp_path):
    def tasks(one_case, **options):
        plan = Plan(load_cases([write_project(tmp_path, [one_case]) / "cases.yaml"]), Options(**options))
        tasks = list(plan.tasks(CPU))
        assert plan.count == sum(task.record for task in tasks)
        return tasks

    return tasks


def test_probes_start_from_the_smallest_plain_point_of_each_dtype_that_can_run(tasks_of):
    shapes = [{"n": [1, 64, 9]}, {"n": 5, "requires": "cuda"}]
    tasks = tasks_of(case("a", shapes=shapes, dtypes=["float16", "float32"]), probe=True)
    assert {task.point.id: task.probing for task in tasks if task.probing} == {
        "a[float16-n=9]": Probing(thorough=False, narrowest=True, share=0.2),
        "a[float32-n=9]": Probing(thorough=True, narrowest=False, share=0.8),
    }


def test_a_shard_keeps_the_order_and_the_probes_of_the_whole_run(tasks_of):
    whole = tasks_of(case("a", sizes=range(1, 8)), probe=True)
    assert tasks_of(case("a", sizes=range(1, 8)), probe=True, shard=(1, 2)) == whole[::2]


@pytest.mark.parametrize("keyword", ["layout", "size:n=33", "(float32 and layout:x=strided)"])
def test_selecting_probes_runs_their_point_without_recording_it(tasks_of, keyword):
    (task,) = tasks_of(case("a", sizes=[4, 5]), probe=True, keyword=keyword)
    assert (task.record, task.probing is not None) == (False, True)


def test_a_point_too_large_for_memory_says_what_it_needs(tasks_of):
    fits, too_large = tasks_of(case("a", sizes=[1 << 20, 1 << 30]))
    assert settled_without_running(fits.point, CPU) is None
    (row,) = settled_without_running(too_large.point, CPU).rows
    assert row.status == "error"
    assert row.reason.endswith("need 16 GiB, and a CPU has 1 GiB")


def test_a_task_s_size_does_not_grow_with_its_case(tasks_of):
    few, many = (tasks_of(case("a", sizes=range(1, last)))[0] for last in (3, 1000))
    packed = pack(many, many.point.case)
    assert len(packed) == len(pack(few, few.point.case))
    assert unpack(packed, many.point.case) == many


def test_a_large_point_is_no_base_while_a_small_one_is_declared(tasks_of):
    tasks = tasks_of(case("a", sizes=[2, 1 << 20]), probe=True)
    assert [task.point.dims for task in tasks if task.probing] == [{"n": 2}]
