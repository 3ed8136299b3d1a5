"""Made-up results, for tests of what stores, reports and gates them."""

from harness.results.records import Device, PointResult, Row, RunInfo, Selection, Stats, TierResult
from harness.results.store import ResultWriter

CPU = Device(kind="cpu", name="Some CPU")
GPU = Device(kind="cuda", name="NVIDIA H100 80GB HBM3", capability=(9, 0))


def tier(measured=0.0, limit=0.001, atol=0.01, rtol=0.1):
    return TierResult(
        kind="mismatch", measured=measured, limit=limit, holds=measured < limit, atol=atol, rtol=rtol
    )


def auto(score=1.0, arithmetic=None):
    return TierResult(kind="auto", measured=score, limit=4, holds=score <= 4, arithmetic=arithmetic)


def row(status="pass", tensor="out", against="host", rel_rms=1.7e-3, elements=4096, **fields):
    stats = Stats(elements=elements, max_abs=4 * rel_rms, max_rel=0.004, max_ulp=0.5, rel_rms=rel_rms)
    defaults = {"tensor_dtype": "bfloat16", "tiers": [tier()], "stats": stats}
    if status in ("fail", "warn", "xfail"):
        defaults |= {"cause": "tolerance", "reason": "too far off"}
    return Row(status=status, tensor=tensor, against=against, **defaults | fields)


def point(*rows, case="norm", dtype="bfloat16", dims=None, probe="", **fields):
    dims = {"hidden": 64} if dims is None else dims
    shape = "-".join(f"{name}={size}" for name, size in dims.items())
    name = f"{case}[{dtype}-{shape}]" + (f"@{probe}" if probe else "")
    defaults = {
        "id": name,
        "op": case,
        "backend": "triton-interpreter",
        "file": f"cases/{case}.yaml",
        "line": 1,
        "rerun": f"harness run cases/{case}.yaml -k '{name}'",
        "inputs_digest": "0123456789abcdef",
        "launches": 1,
        "repeatable": True,
    }
    return PointResult(
        case=case,
        dtype=dtype,
        shape=shape,
        dims=dims,
        probe=probe,
        rows=list(rows or [row()]),
        **defaults | fields,
    )


def skipped(reason="needs a CUDA device", **fields):
    return point(Row(status="skip", cause="requires", reason=reason), **fields)


def run_info(device=CPU, planned=0, **selection):
    return RunInfo(device=device, planned=planned, selection=Selection(**{"paths": ["cases"]} | selection))


def write_run(directory, results, state="complete", device=CPU, **selection):
    """Points that have no order of their own take their place in the list."""
    with ResultWriter(directory, run_info(device, len(results), **selection)) as writer:
        for index, result in enumerate(results):
            ordered = "order" in result.model_fields_set
            writer.append(result if ordered else result.model_copy(update={"order": index}))
        if state != "running":
            writer.finish(state, 1.5)
    return directory
