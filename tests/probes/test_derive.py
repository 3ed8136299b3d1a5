"""Each kernel passes at its declared point, and only the probe named for it finds the fault."""

import pytest
import torch
from support.trials import failing, point_of, probe, trial_of, with_backward
from support.unseen import OPS, fused

from harness.trial.probing import derived_points

SMALL = {"rows": 8, "cols": 64}
TWO = {"x": {"shape": ["rows", "cols"]}, "w": {"shape": ["cols"]}}


def double(x):
    return x * 2


def as_if_dense(tensor):
    return tensor.as_strided(tensor.shape, (tensor.shape[1], 1)) if 0 not in tensor.stride() else tensor


def found(kernel, reference, family, **keys):
    return failing(probe(kernel, reference, **{"shape": SMALL, "probes": [family], **keys}))


@pytest.mark.parametrize(
    "name", ["log_sum_exp", "cosine", "router", "int8_rows", "segment_sum", "residual_norm"]
)
def test_sound_kernels_raise_no_alarm(name):
    op = OPS[name]
    # Its kernel takes each row's maximum, which an empty row does not have.
    keys = op.extra | ({"dims": {"cols": {"min": 1}}} if name == "log_sum_exp" else {})
    results = probe(next(iter(op.sound.values())), op.reference, op.inputs, op.shape, "bfloat16", **keys)
    assert len(results) > 40
    assert not failing(results)


def test_layouts_of_an_input_and_of_the_upstream_gradient():
    forward = with_backward(lambda x: as_if_dense(x) * 2, lambda x, upstream: upstream * 2)
    backward = with_backward(double, lambda x, upstream: as_if_dense(upstream) * 2)
    for kernel, tensor in ((forward, "x"), (backward, "upstream.out")):
        assert set(found(kernel, double, "layout")) == {
            f"layout:{tensor}={name}" for name in ("transposed", "strided", "padded")
        }


def test_sizes_find_a_tail_and_respect_dims():
    def whole_vectors(x):
        return x * 2 * (torch.arange(x.shape[1]) < x.shape[1] // 4 * 4)

    assert {"size:cols=33", "size:cols=70", "size:cols=4097"} <= set(found(whole_vectors, double, "size"))
    results = probe(
        whole_vectors,
        double,
        shape=SMALL,
        probes=["size"],
        dims={"cols": {"multiple_of": 4, "min": 8, "max": 100}},
    )
    assert not failing(results)
    assert {result.dims["cols"] for result in results.values()} == {
        8,
        12,
        20,
        24,
        28,
        32,
        36,
        64,
        68,
        72,
        100,
    }


def test_large_sizes_stop_where_the_reference_grows_too_fast():
    def gram(x):
        return x @ x.T

    results = probe(gram, gram, shape=SMALL, probes=["size"]).values()
    assert [max(result.dims[dim] for result in results) for dim in ("rows", "cols")] == [257, 65537]


def test_extreme_values():
    def unshifted(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    assert {"values:x+1000", "values:x-200", "values:x*300"} <= set(
        found(unshifted, lambda x: x.softmax(-1), "values")
    )


def test_cancellation_that_a_power_of_two_hides():
    def standardized(x):
        centred = x.float() - x.float().mean(-1, keepdim=True)
        return (centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype)

    def reference(x):
        return torch.nn.functional.layer_norm(x, x.shape[-1:])

    def one_pass(x):
        mean, squares = x.float().mean(-1, keepdim=True), x.float().square().mean(-1, keepdim=True)
        variance = (squares.double() - mean.double() ** 2).float()  # a GPU's fused multiply-add
        return ((x.float() - mean) * (variance + 1e-5).rsqrt()).to(x.dtype)

    keys = {"shape": SMALL, "dtype": "bfloat16", "probes": ["size", "values"], "backward": False}
    assert set(failing(probe(one_pass, reference, **keys))) == {"size:cols=129+values:x+1000"}
    assert not failing(probe(standardized, reference, **keys))


def test_a_bounded_input_stays_in_its_domain():
    seen = []
    inputs = {"x": {"shape": ["rows", "cols"], "init": "uniform"}}
    probe(lambda x: seen.append(x.detach().flatten()) or x * 2, double, inputs, SMALL)
    assert 0 <= torch.cat(seen).min() <= torch.cat(seen).max() <= 1


def test_repeated_indices():
    inputs = {
        "x": {"shape": ["rows", "cols"]},
        "ids": {"shape": ["rows"], "dtype": "int64", "init": "randint", "high": 900},
    }

    def scatter(method):
        return lambda x, ids: getattr(x.new_zeros(900, x.shape[1]), method)(0, ids, x)

    assert "indices:ids=repeated" in found(
        scatter("index_copy"), scatter("index_add"), "indices", inputs=inputs
    )


def test_a_scaled_upstream_gradient():
    kernel = with_backward(double, lambda x, upstream: upstream * 128 / 64)
    assert set(found(kernel, double, "upstream", dtype="float16")) == {"upstream:*1024"}


def test_requires_grad_subsets():
    def kernel(x, w):
        return x * (w if x.requires_grad else w.detach())

    assert set(found(kernel, torch.mul, "requires_grad", inputs=TWO)) == {"requires_grad:w"}


def test_offsets_past_32_bits():
    def kernel(x):
        rows = (torch.arange(len(x), dtype=torch.int32) * x.stride(0)).clamp(min=0) // x.stride(0)
        return x[rows] * 2

    assert set(found(kernel, double, "offsets")) == {"offsets:x"}


def test_a_workspace_shared_by_two_forward_passes():
    workspace = {}
    kernel = with_backward(
        lambda x: workspace.update(x=x.detach()) or x * x, lambda x, upstream: 2 * workspace["x"] * upstream
    )
    assert set(found(kernel, torch.square, "interleaved")) == {"interleaved"}


@pytest.mark.parametrize(
    ("error", "status"),
    [(ValueError, "skip"), (AssertionError, "skip"), (IndexError, "error"), (ZeroDivisionError, "error")],
)
def test_a_refusal_is_a_skip_and_a_bug_is_a_finding(error, status):
    def kernel(x):
        if not x.is_contiguous():
            raise error("dense only")
        return x * 2

    result = probe(kernel, double, shape=SMALL, probes=["layout:x=transposed"])["layout:x=transposed"]
    assert (result.status, result.rows[0].reason.startswith("refused")) == (status, status == "skip")


def test_what_the_reference_rejects_is_a_counted_skip():
    def halves(x):
        return x.view(len(x), 2, -1).sum(1)

    results = probe(halves, halves, shape=SMALL, probes=["size"])
    assert results["size:cols=70"].status == "pass"
    assert [(row.status, row.cause) for row in results["size:cols=33"].rows] == [("skip", "reference")]


def test_setup_is_rerun():
    def scaled(x, scale):
        return x / scale

    results = probe(
        scaled, scaled, shape=SMALL, setup=lambda x: {"scale": x.abs().amax(0) + 1}, probes=["size:cols=*"]
    )
    assert results["size:cols=33"].status == "pass"


def test_loose_tiers_do_not_blind_the_probes_of_an_exact_kernel():
    def kernel(x):
        return x * (2 if x.shape[1] % 2 == 0 else 2.01)

    assert "size:cols=33" in found(kernel, double, "size", tolerances=[{"rtol": 0.1}])


def test_an_approximate_kernel_is_held_to_its_own_accuracy():
    coarse = fused(lambda x: (x * 2).to(torch.float8_e4m3fn).float())
    keys = {
        "tolerances": [{"max_rel_rms": 0.05}],
        "backward": False,
        "probes": ["size", "values"],
        "shape": SMALL,
    }
    assert all(name.startswith("values:x") for name in failing(probe(coarse, double, **keys)))
    assert "size:cols=17" in failing(
        probe(lambda x: coarse(x)[0] * (torch.arange(x.shape[1]) < x.shape[1] // 8 * 8), double, **keys)
    )


def test_a_case_can_leave_probes_out():
    results = probe(
        double, double, shape=SMALL, probes={"skip": ["size", "values:*"]}, exclude=[{"probe": "layout:x=*"}]
    )
    assert {name.partition(":")[0] for name in results} == {
        "layout",
        "upstream",
        "requires_grad",
        "offsets",
        "interleaved",
        "nan",
    }
    assert not [name for name in results if name.startswith("layout:x")]


@pytest.mark.gpu
def test_streams_and_graphs():
    def on_default_stream(x):
        out = torch.empty_like(x)
        with torch.cuda.stream(torch.cuda.default_stream()):
            return torch.mul(x, 2, out=out)

    keys = {"shape": SMALL, "device": "cuda"}
    sound = probe(double, double, probes=["stream", "graph"], **keys)
    assert {name: result.status for name, result in sound.items()} == {"stream": "pass", "graph": "pass"}
    assert set(failing(probe(on_default_stream, double, probes=["stream"], backward=False, **keys))) == {
        "stream"
    }
    assert set(failing(probe(on_default_stream, double, probes=["graph"], backward=False, **keys))) == {
        "graph"
    }


@pytest.mark.gpu
def test_real_size_finds_an_overflow_that_dense_copies_hide():
    def first_2_31(x):
        out = torch.zeros_like(x)
        out.view(-1)[: 2**31] = x.contiguous().view(-1)[: 2**31]
        return out

    keys = {"shape": SMALL, "device": "cuda", "dtype": "float16", "backward": False, "probes": ["offsets"]}
    assert probe(torch.clone, torch.clone, **keys)["offsets:rows"].status == "pass"
    assert set(failing(probe(first_2_31, torch.clone, **keys))) == {"offsets:rows"}


def test_a_large_point_s_probes_are_derived_without_running_the_reference_at_that_size():
    sizes = []

    def reference(x):
        if x.shape[0] % 4:
            raise ValueError("rows come in fours")
        sizes.append(x.numel())
        return x * 2

    with point_of(double, reference, shape={"rows": 2048, "cols": 1024}, backward=False) as point:
        trial, result = trial_of(point)
        sizes.clear()
        assert derived_points(trial, result)
    assert max(sizes) <= 1 << 18


@pytest.mark.parametrize(("gain", "fails"), [(64, False), (40, True)])
def test_an_approximate_kernel_may_overflow_only_where_the_truth_nearly_does(gain, fails):
    def kernel(x):
        return (x.float() * 64 * 1.03).half() * (gain / 64) if x.mean() > 500 else x * gain * 1.03

    keys = {"dtype": "float16", "backward": False, "tolerances": [{"max_rel_rms": 0.05}]}
    results = probe(kernel, lambda x: x * gain, shape=SMALL, probes=["values:x+1000"], **keys)
    assert bool(failing(results)) == fails


@pytest.mark.parametrize(("error_of_one_row", "fails"), [(0.02, False), (0.1, True)])
def test_an_approximate_tensor_may_become_as_coarse_as_its_point_s_coarsest(error_of_one_row, fails):
    def backward(x, upstream):
        return upstream * 2 * (1 + (error_of_one_row if len(x) == 1 else 0.002))

    kernel = with_backward(lambda x: x * 2.02, backward)
    results = probe(kernel, double, shape=SMALL, probes=["size:rows=1"], tolerances=[{"max_rel_rms": 0.02}])
    assert bool(failing(results)) == fails


@pytest.mark.parametrize(("most_columns", "fails"), [(1 << 20, False), (64, True)])
def test_what_a_case_computes_from_a_size_follows_it(most_columns, fails):
    def kernel(x, w, width):
        return x * w.repeat(2) / min(width, most_columns)

    def reference(x, w):
        return x * w.repeat(2) / x.shape[1]

    inputs = {"x": {"shape": ["rows", "cols"]}, "w": {"shape": ["half"]}}
    shape = {**SMALL, "half": "cols // 2"}
    results = probe(kernel, reference, inputs, shape, params={"width": "$cols"}, probes=["size:cols=*"])
    assert results["size:cols=2"].status == "pass"
    assert ("size:cols=70" in failing(results)) == bool(failing(results)) == fails


@pytest.mark.parametrize(("slip", "fails"), [(2.0**-23, False), (2.0**-17, True)])
def test_a_recomputed_softmax_may_lose_an_ulp_of_its_large_log_sum(slip, fails):
    slopes = torch.arange(64) / 32

    def reference(x):
        return x * (x.detach() * slopes).softmax(-1)

    def backward(x, upstream):
        log_sum = (x * slopes).logsumexp(-1, keepdim=True)
        return upstream * (x * slopes - log_sum * (1 + slip * (x.mean() > 500))).exp()

    # The slip stands for rounding, so it is the bound's to judge.
    keys = {"shape": SMALL, "probes": ["values:x+1000"], "unrounded": False}
    results = probe(with_backward(reference, backward), reference, **keys)
    assert bool(failing(results)) == fails, failing(results)
