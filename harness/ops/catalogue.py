"""The ops that a case can name. Each is a partial case in this folder. No torch."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def op_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def op_path(name: str) -> Path:
    return _FOLDER / f"{name}.yaml"
