from concurrent.futures import ThreadPoolExecutor, wait

from support.runs import case, results_in, write_project

from harness.session.run import run_cases
from harness.workers.options import Options

SLOW = """
    import time
    import torch, triton, triton.language as tl
    from harness.backends.cuda.cache import building

    slow_builds = [4]

    def builds(x):
        with building():
            time.sleep(slow_builds.pop() if slow_builds else 0)
        return x * 2

    def builds_and_hangs(x):
        with building():
            pass
        time.sleep(600)

    def builds_for_ever(x):
        with building():
            time.sleep(600)

    slow_calls = [1.2] * 3

    def dawdle(arguments):
        time.sleep(slow_calls.pop() if slow_calls else 0)

    @triton.autotune([triton.Config({"BLOCK": size}, pre_hook=dawdle) for size in (4, 8, 16)], key=[])
    @triton.jit
    def double(x, out, BLOCK: tl.constexpr):
        lanes = tl.arange(0, BLOCK)
        tl.store(out + lanes, 2 * tl.load(x + lanes, lanes < 4), lanes < 4)

    def tunes(x):
        double[(1,)](x, out := torch.empty_like(x))
        return out
"""


class Waits:
    def __init__(self):
        self.seen, self.ask = set(), list

    def show_waits(self, ask):
        self.ask = ask

    def add_total(self, points):
        pass

    def advance(self, result):
        pass


def test_compiling_and_autotuning_have_a_limit_of_their_own(tmp_path, monkeypatch):
    names = ("builds", "tunes", "builds_and_hangs", "builds_for_ever")
    write_project(
        tmp_path, [case(name, f"slow.py:{name}", backward=False) for name in names], {"slow.py": SLOW}
    )
    monkeypatch.setattr("harness.workers.clock.BUILD_SECONDS", 10)
    watcher = Waits()
    with ThreadPoolExecutor() as pool:
        options = Options(device="cpu", jobs=2, timeout=3)
        run = pool.submit(run_cases, [tmp_path / "cases.yaml"], tmp_path / "out", options, watcher=watcher)
        while wait([run], 0.05).not_done:
            watcher.seen.update(watcher.ask())
    assert run.result().state == "complete"
    reasons = {result.case: result.rows[0].reason for result in results_in(tmp_path)}
    assert reasons == {
        "builds": "",
        "tunes": "",
        "builds_and_hangs": "the kernel timed out: the point took more than 3 s (--timeout)",
        "builds_for_ever": "compiling and autotuning, not the kernel's run, took more than 10 s",
    }
    assert watcher.seen >= {"compiling", "autotuning"}
