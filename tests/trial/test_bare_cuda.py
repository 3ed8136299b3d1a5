import shutil

from support.trials import causes, reasons, trial_of

from harness.case.expand import expand
from harness.casefile.load import builtin_folder, load_cases


def test_a_missing_barrier_fails_with_its_source_line(tmp_path):
    for file in builtin_folder().glob("normalize_rows.*"):
        shutil.copy(file, tmp_path)
    source = tmp_path / "normalize_rows.cu"
    source.write_text(source.read_text().replace("__syncthreads();", ""))
    right, wrong = (
        trial_of(next(expand(load_cases([folder / "normalize_rows.yaml"])[0])))[1]
        for folder in (builtin_folder(), tmp_path)
    )
    assert (right.status, right.backend, wrong.status) == ("pass", "cuda-emulator", "fail")
    assert "race" in causes(wrong)
    assert "normalize_rows.cu:" in reasons(wrong)
