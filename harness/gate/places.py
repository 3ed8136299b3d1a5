"""Where the case files of a run and of a baseline lie. Each names them from the folder where it was made."""

import glob
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path


class Places:
    def __init__(
        self,
        paths: Iterable[str],
        ran: Mapping[str, str],
        listed: Mapping[str, str],
        run: Path,
        baseline: Path,
    ) -> None:
        """Finds both folders. `paths` is the run's selection; `ran` and `listed` give each case's file."""
        paths, home = list(paths), baseline.resolve().parent
        folders = sorted({Path(name).parent for name in listed.values()})
        roots = [Path.cwd(), *run.resolve().parents, home, *home.parents]
        roots += [above for path in map(Path, paths) if path.is_absolute() for above in (path, *path.parents)]
        roots += [root / folder for root in roots for folder in folders]
        selecting = [root for root in dict.fromkeys(roots) if all(_exists(root / path) for path in paths)]
        self.sees_files = bool(selecting)
        files = set(ran.values())
        self.run_root = max(selecting, key=lambda root: _found(root, files), default=Path.cwd())
        self._shared = [(listed[case], self.of_run(file)) for case, file in ran.items() if case in listed]
        self._root = self._baseline_root(set(listed.values()), files, home) if listed else self._lasting(home)

    def of_run(self, name: str) -> Path:
        return (self.run_root / name).resolve()

    def of_baseline(self, name: str) -> Path:
        file = self._root / name
        if Path(name).is_absolute() and not file.exists():
            # The checkout may have moved, as a case that is in both shows.
            for old, new in ((Path(old), new) for old, new in self._shared if not Path(old).exists()):
                while old.name and old.name == new.name:
                    old, new = old.parent, new.parent
                with suppress(ValueError):
                    return new / file.relative_to(old)
        return file.resolve()

    def for_baseline(self, name: str) -> str:
        """Returns a run's file as the baseline names its own, so that all its lines start from one folder."""
        file = Path(os.path.normpath(self.run_root / name))
        is_known = bool(name) and file.exists()
        return os.path.relpath(file, self._root) if is_known and not self._is_far(name, file) else name

    def _is_far(self, name: str, file: Path) -> bool:
        return Path(name).is_absolute() and not file.is_relative_to(self._root)

    def _baseline_root(self, names: set[str], ran: set[str], home: Path) -> Path:
        roots = [self.run_root, *self.run_root.parents, home, *home.parents]
        roots += [above for file in sorted(ran) for above in self.of_run(file).parents]
        folders = {str(Path(name).parent) for name in names}

        def fit(root: Path) -> tuple[int, int, int]:
            same = sum(Path(os.path.normpath(root / name)) == file for name, file in self._shared)
            return _found(root, names), same, _found(root, folders)

        return max(dict.fromkeys(roots), key=fit)

    def _lasting(self, home: Path) -> Path:
        """Returns the folder for a new baseline to start from: one that any later run can find."""
        above = (self.run_root, *self.run_root.parents)
        checkout = next((folder for folder in above if (folder / ".git").exists()), None)
        return checkout or (home if home in above else self.run_root)


def _found(root: Path, names: Iterable[str]) -> int:
    return sum(os.path.exists(root / name) for name in names)  # noqa: PTH110 - it never raises


def _exists(path: Path) -> bool:
    return os.path.exists(path) or bool(glob.glob(str(path), recursive=True))  # noqa: PTH110, PTH207
