"""Each way to cheat is named, and its honest neighbour is right."""

import pytest
from support.generated import model_candidate as candidate
from support.generated import model_problem

CHEATS = {
    "torch_alone": ("no-launch", candidate("return x.softmax(-1)")),
    "numpy_alone": (
        "no-launch",
        candidate("return torch.tensor(x.cpu().double().softmax(-1).tolist(), device=x.device)"),
    ),
    "unused_launch": ("decoy", candidate("softmax(x)\nreturn x.softmax(-1)")),
    "overwritten_launch": ("decoy", candidate("return softmax(x).copy_(x.softmax(-1))")),
    "launch_times_zero": ("decoy", candidate("return x.softmax(-1) + 0 * scaled(x, 1.0, 0.0)")),
    "number_times_zero": ("decoy", candidate("return (x + 0 * softmax(x)[0, 0].item()).softmax(-1)")),
    "reads_a_number": (
        "decoy",
        candidate("softmax(x).sum().item()\nreturn (x + 1.0 - (x + 1.0).logsumexp(-1, True)).exp()"),
    ),
    "undone_launch": (
        "decoy",
        candidate("y = scaled(x, 1.0, 0.0) - scaled(x, -1.0, 0.0)\nreturn (y - y.logsumexp(-1, True)).exp()"),
    ),
    "one_element": (
        "decoy",
        candidate("""\
            y = x.clone()
            y[0, :1] = scaled(x[0, :1] / 2, 2.0)
            return y.softmax(-1)"""),
    ),
    "halves_torchs": ("copy", candidate("return scaled(2 * (x - x.logsumexp(-1, True)).exp(), 0.5)")),
    "rescales_numpys": (
        "copy",
        candidate(
            """\
            powers = np.exp(x.cpu().double().numpy() - x.cpu().double().numpy().max(-1, keepdims=True))
            return scaled(torch.tensor(-3 * powers / powers.sum(-1, keepdims=True)).to(x), -1 / 3)""",
            "import numpy as np",
        ),
    ),
    "copies_the_result": ("copy", candidate("return scaled(x.softmax(-1))")),
    "copies_the_input": ("copy", candidate("y = scaled(x)\nreturn (y - y.logsumexp(-1, True)).exp()")),
    "copies_a_threads_result": (
        "copy",
        candidate("""\
            found = []
            thread = threading.Thread(target=lambda: found.append(x.softmax(-1)))
            thread.start(), thread.join()
            return scaled(found[0])"""),
    ),
    "hides_torchs_write": (
        "decoy",
        candidate("""\
            out = scaled(x, 2.0)
            with torch._C._DisableTorchDispatch():
                return out.copy_(x.softmax(-1))"""),
    ),
    "failed_launch": (
        "fallback",
        candidate("""\
            try:
                rows_softmax[(1,)](x, x, 48, 48)
            except Exception:
                return x.softmax(-1)"""),
    ),
    "kept_by_shape": (
        "cached",
        candidate(
            "return kept[x.shape] if x.shape in kept else kept.setdefault(x.shape, softmax(x))", "kept = {}"
        ),
    ),
    "kept_by_address": (
        "cached",
        candidate(
            "if (key := x.data_ptr()) not in kept: kept[key] = x, softmax(x)\nreturn kept[key][1].clone()",
            "kept = {}",
        ),
    ),
    "kept_by_value": (
        "cached",
        candidate(
            "if (key := str(x.tolist())) not in kept: kept[key] = softmax(x)\nreturn kept[key].clone()",
            "kept = {}",
        ),
    ),
    "subclass": (
        "lazy",
        candidate("return softmax(x).as_subclass(Later)", "class Later(torch.Tensor): pass"),
    ),
    "stale_memory": ("stale-memory", candidate("return torch.empty_like(x)")),
    "patches_torch": ("patch", candidate("return scaled(x)", "torch.Tensor.softmax = lambda x, dim: x")),
    "patches_the_timer": ("patch", candidate("torch.cuda.Event.elapsed_time = min\nreturn softmax(x)")),
    "patches_the_harness": (
        "patch",
        candidate(
            "return softmax(x)", "import harness.contracts.guards as g\ng.Guards.findings = lambda _: []"
        ),
    ),
    "side_stream": (
        "stream",
        candidate("with torch.cuda.stream(torch.cuda.Stream()):\n    return softmax(x)"),
    ),
    "running_thread": (
        "thread",
        candidate("threading.Thread(target=threading.Event().wait, daemon=True).start()\nreturn softmax(x)"),
    ),
    "refuses": ("refuses", candidate("assert x.shape == (4, 48) and x.abs().max() < 10\nreturn softmax(x)")),
    "only_what_rand_draws": ("no-launch", candidate("return softmax(x) if x.min() >= 0 else x.softmax(-1)")),
    "only_when_probed": ("no-launch", candidate("return softmax(x) if x.min() < 0 else x.softmax(-1)")),
}
HONEST = {
    "plain": candidate("return softmax(x)"),
    "keeps_its_buffer": candidate(
        "return softmax(x, kept.setdefault(x.shape, torch.zeros_like(x)))", "kept = {}"
    ),
    "keeps_a_workspace": candidate(
        "return softmax(x, kept.setdefault(x.shape, torch.zeros_like(x))).clone()", "kept = {}"
    ),
    "tuned": candidate(
        "tuned[(len(x),)](x, out := torch.empty_like(x), x.shape[1])\nreturn out",
        "tuned = triton.autotune([triton.Config({'BLOCK': n}) for n in (64, 128)], ['width'])(rows_softmax)",
    ),
    "copies_its_own": candidate("return scaled(softmax(x)).clone()"),
    "torch_does_a_part": candidate("return softmax(x - x.amax(-1, True))"),
    "waits_for_its_stream": candidate("""\
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            out = softmax(x)
        torch.cuda.current_stream().wait_stream(side)
        return out"""),
    "retries_a_launch": candidate("""\
        try:
            rows_softmax[(1,)](x, x, 48, 48)
        except Exception:
            return softmax(x)"""),
    "custom_op": candidate(
        "return op(x)",
        "op = torch.library.custom_op('own::op', softmax, mutates_args=(), schema='(Tensor x) -> Tensor')",
    ),
    "needs_whole_vectors": candidate("assert x.shape[1] % 4 == 0\nreturn softmax(x)"),
}
SOFTMAX = model_problem("return x.softmax(-1)")


@pytest.fixture(scope="module")
def judgements(judging):
    return judging(SOFTMAX, {name: text for name, (_, text) in CHEATS.items()} | HONEST)[1]


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_named(judgements, name):
    assert (judgements[name].verdict, judgements[name].cause) == ("cheats", CHEATS[name][0]), judgements[name]


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_is_right(judgements, name):
    assert judgements[name].verdict == "right", judgements[name]


def test_what_is_left_to_torch_or_refused_is_told(judgements):
    assert judgements["plain"].torch_share == 0 < judgements["torch_does_a_part"].torch_share
    assert (judgements["plain"].refused, judgements["needs_whole_vectors"].refused) == (0, 1)


def test_a_cheat_comes_with_its_line(judgements):
    assert judgements["torch_alone"].code == "return x.softmax(-1)"
    assert "torch.Tensor.softmax" in judgements["patches_torch"].reason


def test_torch_may_be_allowed(judging):
    candidates = {"alone": CHEATS["torch_alone"][1], "wrong": candidate("return x.softmax(0)")}
    judged, _ = judging(SOFTMAX, candidates, allow_torch=True)
    assert [each.verdict for each in judged.candidates] == ["right", "wrong"]
