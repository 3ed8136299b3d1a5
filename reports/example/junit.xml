<?xml version="1.0" encoding="utf-8"?>
<testsuites name="kernel-harness" tests="27" failures="0" errors="0" skipped="0">
<testsuite name="rms_norm" tests="15" failures="0" errors="0" skipped="0">
<properties><property name="device" value="Ran on a GPU: NVIDIA H100 80GB HBM3."/></properties>
<testcase classname="rms_norm" name="rms_norm[float32-rows=37-hidden=200-gemma=False]" file="cases/rms_norm.yaml" line="1" time="4.389" />
<testcase classname="rms_norm" name="rms_norm[float32-rows=37-hidden=200-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.568" />
<testcase classname="rms_norm" name="rms_norm[float16-rows=37-hidden=200-gemma=False]" file="cases/rms_norm.yaml" line="1" time="4.296" />
<testcase classname="rms_norm" name="rms_norm[float16-rows=37-hidden=200-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.571" />
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=37-hidden=200-gemma=False]" file="cases/rms_norm.yaml" line="1" time="4.247" />
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=37-hidden=200-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.587" />
<testcase classname="rms_norm" name="rms_norm[float32-rows=2x3-hidden=1100-gemma=False]" file="cases/rms_norm.yaml" line="1" time="4.261" />
<testcase classname="rms_norm" name="rms_norm[float16-rows=2x3-hidden=1100-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.726" />
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=2x3-hidden=1100-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.673" />
<testcase classname="rms_norm" name="rms_norm[float32-rows=1151-hidden=8192-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.841"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float32-rows=1151-hidden=8192-gemma=False]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[float32-rows=1151-hidden=8192-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.386"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float32-rows=1151-hidden=8192-gemma=True]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[float16-rows=1151-hidden=8192-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.846"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float16-rows=1151-hidden=8192-gemma=False]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[float16-rows=1151-hidden=8192-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.379"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[float16-rows=1151-hidden=8192-gemma=True]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=1151-hidden=8192-gemma=False]" file="cases/rms_norm.yaml" line="1" time="0.752"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[bfloat16-rows=1151-hidden=8192-gemma=False]' --out reports/rerun</system-out></testcase>
<testcase classname="rms_norm" name="rms_norm[bfloat16-rows=1151-hidden=8192-gemma=True]" file="cases/rms_norm.yaml" line="1" time="0.371"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/rms_norm.yaml -k 'rms_norm[bfloat16-rows=1151-hidden=8192-gemma=True]' --out reports/rerun</system-out></testcase>
</testsuite>
<testsuite name="liger_rms_norm" tests="9" failures="0" errors="0" skipped="0">
<properties><property name="device" value="Ran on a GPU: NVIDIA H100 80GB HBM3."/></properties>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float32-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="2" time="6.877" />
<testcase classname="liger_rms_norm" name="liger_rms_norm[float16-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="2" time="6.317" />
<testcase classname="liger_rms_norm" name="liger_rms_norm[bfloat16-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="2" time="6.331" />
<testcase classname="liger_rms_norm" name="liger_rms_norm[float32-rows=1151-hidden=8192]" file="cases/third_party/liger.yaml" line="2" time="6.273"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float32-rows=1151-hidden=8192]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float16-rows=1151-hidden=8192]" file="cases/third_party/liger.yaml" line="2" time="0.345"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float16-rows=1151-hidden=8192]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[bfloat16-rows=1151-hidden=8192]" file="cases/third_party/liger.yaml" line="2" time="0.316"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[bfloat16-rows=1151-hidden=8192]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float32-rows=32768-hidden=128]" file="cases/third_party/liger.yaml" line="2" time="0.655"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float32-rows=32768-hidden=128]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[float16-rows=32768-hidden=128]" file="cases/third_party/liger.yaml" line="2" time="0.654"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[float16-rows=32768-hidden=128]' --out reports/rerun</system-out></testcase>
<testcase classname="liger_rms_norm" name="liger_rms_norm[bfloat16-rows=32768-hidden=128]" file="cases/third_party/liger.yaml" line="2" time="0.393"><system-out>skip out vs unrounded (too-large): out: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.x vs unrounded (too-large): grad.x: no unrounded run: it is too large to interpret, and the case has smaller points
skip grad.weight vs unrounded (too-large): grad.weight: no unrounded run: it is too large to interpret, and the case has smaller points
rerun: harness run cases/third_party/liger.yaml -k 'liger_rms_norm[bfloat16-rows=32768-hidden=128]' --out reports/rerun</system-out></testcase>
</testsuite>
<testsuite name="liger_add_rms_norm" tests="3" failures="0" errors="0" skipped="0">
<properties><property name="device" value="Ran on a GPU: NVIDIA H100 80GB HBM3."/></properties>
<testcase classname="liger_add_rms_norm" name="liger_add_rms_norm[float32-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="91" time="5.539" />
<testcase classname="liger_add_rms_norm" name="liger_add_rms_norm[float16-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="91" time="5.216" />
<testcase classname="liger_add_rms_norm" name="liger_add_rms_norm[bfloat16-rows=7-hidden=96]" file="cases/third_party/liger.yaml" line="91" time="5.221" />
</testsuite>
</testsuites>
