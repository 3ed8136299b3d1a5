"""The JSON Schema and the manual against the loader."""

import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from harness.case.changes import PROBE_FAMILIES
from harness.case.inits import INIT_FIELDS, INITS
from harness.case.schema import BareCuda, Case, DimLimits, Input, Output, Tier
from harness.casefile.editor import json_schema
from harness.casefile.load import builtin_folder
from harness.ops.catalogue import op_names, op_path

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "case-format.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
FILES = [*sorted(builtin_folder().rglob("*.yaml")), *map(op_path, op_names())]
VALIDATOR = Draft7Validator(json_schema())


def keys_of(model):
    return {field.alias or name for name, field in model.model_fields.items()}


def mappings_in(schema):
    if isinstance(schema, dict) and "properties" in schema:
        yield set(schema["properties"])
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from mappings_in(child)


def test_it_is_a_schema():
    Draft7Validator.check_schema(json_schema())


@pytest.mark.parametrize("model", [Case, Input, Output, Tier, DimLimits, BareCuda])
def test_every_key_is_in_the_schema_and_the_manual(model):
    keys = keys_of(model) | (INIT_FIELDS.keys() if model in (Input, Output) else set())
    assert keys in list(mappings_in(json_schema()))
    assert [key for key in keys if not re.search(f"`{key}[`:]", MANUAL)] == []


def test_every_init_and_probe_family_is_in_the_manual():
    assert [name for name in INITS if f"`{name}`" not in MANUAL] == []
    probes = (DOCS / "probes.md").read_text()
    assert [name for name in PROBE_FAMILIES if f"`{name}`" not in probes] == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_shipped_files_validate(file):
    for document in yaml.safe_load_all(file.read_bytes()):
        VALIDATOR.validate(document)


@pytest.mark.parametrize(
    "text",
    ["kernal: a.py:f", "kernel: a.py", "inputs: {x: {layout: flipped}}", "tolerances: [{max_mismatch: 5}]"],
)
def test_mistakes_do_not_validate(text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.split("\n")[0])
def test_the_manuals_examples_give_points(folder, example):
    for file, name in re.findall(r"(\w+\.(?:py|cu)):(\w+)", example):
        stub = f"def {name}(**names): ..." if file.endswith(".py") else f"__global__ void {name}(int n) {{}}"
        with (folder.path / file).open("a") as source:
            print(stub, file=source)
    assert folder.points(example)
    VALIDATOR.validate(yaml.safe_load(example))
