"""Records a Triton launch by itself, where the function that makes it can have no case."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from harness.backends.observers import Launch, Observer
from harness.capturing.calls import PLAIN_TENSORS, Call, Callee, key_of
from harness.capturing.naming import address_of
from harness.capturing.recorder import Recorder
from harness.capturing.writes import Watched


class BareLaunch(Observer, Call):
    """A Triton launch as its jit function gets it, with what the autotuner and heuristics have added."""

    def __init__(self, recorder: Recorder, values: Sequence[Any]) -> None:
        self._recorder, self._call = recorder, Call()
        self._tensors = {str(at): each for at, each in enumerate(values) if type(each) in PLAIN_TENSORS}
        self._before_tuning: Watched | None = None

    def on_tuning(self, kernel: str) -> None:
        """The trials write the results, so the launch itself will seem to change nothing."""
        self._before_tuning = self._before_tuning or Watched(self._tensors.items())

    def choose_kernel(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._kernel, self._args, self._kwargs = kernel, args, kwargs

    def on_launch(self, launch: Launch) -> None:
        kernel = self._kernel
        callee = Callee(
            launch.kernel, partial(address_of, kernel), lambda: kernel.arg_names, grid=launch.grid
        )
        self._call = self._recorder.begin(key_of(kernel.fn), callee, self._args, self._kwargs) or Call()
        if self._before_tuning:
            self._call.changed_already([self._tensors[at] for at in self._before_tuning.overwritten()])

    def returned(self, result: Any) -> None:
        self._call.returned(None)

    def raised(self, error: BaseException | None) -> None:
        self._call.raised(error)
