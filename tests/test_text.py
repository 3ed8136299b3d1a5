"""Bytes to text."""

import pytest

from harness.text import decode

CASE = "op: add\nkernel: k.py:f\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_short_file_with_any_one_character_of_windows_1252(encoding):
    characters = bytes(range(128, 256)).decode("cp1252", errors="ignore")
    # An even number of bytes is also valid UTF-16.
    texts = [f"{CASE}description: {character}5{end}" for character in characters for end in ("", "\n")]
    assert [decode(text.encode(encoding)) for text in texts] == texts


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("comment", ["", "日本語 ✓ 😀", "Привет", "─" * 60, "coding: cp1252 é"])
def test_other_scripts_and_symbols(encoding, comment):
    text = f"# {comment}\n{CASE}"
    assert decode(text.encode(encoding)) == text


def test_bytes_of_no_encoding_are_not_text():
    assert decode(b"\x81\x8d\x8f") is None
