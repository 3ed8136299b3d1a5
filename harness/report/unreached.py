"""Names, by file and line, what no point of a case reached."""

from itertools import groupby
from pathlib import PurePath

from harness.results.coverage import Coverage, Event, Site

_WORDS: dict[Event, str] = {
    "line": "never ran",
    "masked": "never masked a lane",
    "true": "never true",
    "false": "never false",
    "repeated": "never looped twice",
}
_MOST_FILES = 4
_MOST_PLACES = 8  # of each kind in a file


class Unreached:
    def __init__(self) -> None:
        self._reached: set[Site] = set()
        self._missed: set[Site] = set()
        self._last: Coverage | None = None

    def add(self, coverage: Coverage | None) -> None:
        if coverage and coverage != self._last:  # neighbouring points mostly reach the same
            self._reached |= coverage.reached
            self._missed |= coverage.missed
            self._last = coverage

    @property
    def notes(self) -> list[str]:
        """One for each file, as in `norm.py: 12-15, 30 never ran; 8 never masked a lane`."""
        files = sorted({site.file for site in self._missed - self._reached})
        names = [PurePath(file).name for file in files]
        notes = [
            f"{name if names.count(name) == 1 else file}: {self._in_words(file)}"
            for file, name in zip(files[:_MOST_FILES], names, strict=False)
        ]
        return [*notes, f"more in {', '.join(names[_MOST_FILES:])}"] if names[_MOST_FILES:] else notes

    def _in_words(self, file: str) -> str:
        parts = []
        for event, words in _WORDS.items():
            if places := self._places(file, event):
                rest = f" and {len(places) - _MOST_PLACES} more" if places[_MOST_PLACES:] else ""
                noun = "line" if len(places) == 1 and places[0].isdigit() else "lines"
                parts.append(f"{noun} {', '.join(places[:_MOST_PLACES])}{rest} {words}")
        return "; ".join(parts)

    def _places(self, file: str, event: Event) -> list[str]:
        """Lines that never ran make one range, unless one between them did."""
        sites = sorted(site for site in self._reached | self._missed if site[:2] == (file, event))
        if event != "line":
            return [str(site.line) for site in sites if site not in self._reached]
        runs = (list(run) for ran, run in groupby(sites, self._reached.__contains__) if not ran)
        return [f"{run[0].line}-{run[-1].line}" if run[1:] else str(run[0].line) for run in runs]
