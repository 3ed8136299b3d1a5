<?xml version="1.0" encoding="utf-8"?>
<testsuites name="kernel-harness" tests="24" failures="0" errors="0" skipped="0">
<testsuite name="rms_norm" tests="15" failures="0" errors="0" skipped="0">
<properties><property name="device" value="Ran on a GPU: NVIDIA H100 80GB HBM3."/></properties>
<testcase classname="rms_norm" name="rms_norm[float32-rows=37-hidden=200-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.887" />
<testcase classname="rms_norm" name="rms_norm[float32-rows=37-hidden=200-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.074" />
<testcase classname="rms_norm" name="rms_norm[float16-rows=37-hidden=200-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.809" />
<testcase classname="rms_norm" name="rms_norm[float16-rows=37-hidden=200-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.076" />
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=37-hidden=200-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.802" />
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=37-hidden=200-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.077" />
<testcase classname="rms_norm" name="rms_norm[float32-rows=2x3-hidden=1100-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.886" />
<testcase classname="rms_norm" name="rms_norm[float16-rows=2x3-hidden=1100-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.082" />
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=2x3-hidden=1100-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.169" />
<testcase classname="rms_norm" name="rms_norm[float32-rows=1151-hidden=8192-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.057"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float32-rows=1151-hidden=8192-gemma=False]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[float32-rows=1151-hidden=8192-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.034"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float32-rows=1151-hidden=8192-gemma=True]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[float16-rows=1151-hidden=8192-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.054"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float16-rows=1151-hidden=8192-gemma=False]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[float16-rows=1151-hidden=8192-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.034"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float16-rows=1151-hidden=8192-gemma=True]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=1151-hidden=8192-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.069"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[bfloat16-rows=1151-hidden=8192-gemma=False]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=1151-hidden=8192-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.029"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[bfloat16-rows=1151-hidden=8192-gemma=True]' --out reports/rerun</system-out></testcase>
</testsuite>
<testsuite name="liger_rms_norm" tests="9" failures="0" errors="0" skipped="0">
<properties><property name="device" value="Ran on a GPU: NVIDIA H100 80GB HBM3."/></properties>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float32-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="2" time="12.154" />
<testcase classname="liger_rms_norm" name="liger_rms_norm[float16-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="2" time="12.086" />
<testcase classname="liger_rms_norm" name="liger_rms_norm[bfloat16-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="2" time="12.078" />
<testcase classname="liger_rms_norm" name="liger_rms_norm[float32-rows=1151-hidden=8192]" file="cases/third_party/liger.yaml" line="2" time="12.092"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float32-rows=1151-hidden=8192]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float16-rows=1151-hidden=8192]" file="cases/third_party/liger.yaml" line="2" time="0.370"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float16-rows=1151-hidden=8192]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[bfloat16-rows=1151-hidden=8192]" file="cases/third_party/liger.yaml" line="2" time="0.370"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[bfloat16-rows=1151-hidden=8192]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float32-rows=32768-hidden=128]" file="cases/third_party/liger.yaml" line="2" time="0.690"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float32-rows=32768-hidden=128]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float16-rows=32768-hidden=128]" file="cases/third_party/liger.yaml" line="2" time="0.703"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float16-rows=32768-hidden=128]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[bfloat16-rows=32768-hidden=128]" file="cases/third_party/liger.yaml" line="2" time="0.418"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[bfloat16-rows=32768-hidden=128]' --out reports/rerun</system-out></testcase>
</testsuite>
</testsuites>
