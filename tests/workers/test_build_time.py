from support.runs import case, results_in, run_command, write_project

SLOW = """
    import time
    from harness.backends.cuda.cache import cached

    def builds(x):
        cached(__file__, lambda folder: time.sleep(5))
        return x * 2

    def builds_and_hangs(x):
        cached((__file__, "other"), lambda folder: None)
        time.sleep(600)
"""


def test_a_build_is_not_counted_against_the_time_limit_and_a_hang_after_it_is(tmp_path):
    cases = [case(name, f"slow.py:{name}") for name in ("builds", "builds_and_hangs")]
    write_project(tmp_path, cases, {"slow.py": SLOW})
    _, output = run_command(
        tmp_path, "--jobs", 1, "--timeout", 4, env={"HARNESS_CACHE_DIR": str(tmp_path / "cache")}
    )
    statuses = {result.case: result.status for result in results_in(tmp_path)}
    assert statuses == {"builds": "pass", "builds_and_hangs": "error"}, output
    assert "timed out" in output
