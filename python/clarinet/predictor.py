"""From photos and frames to results in their own pixels."""

from typing import Any, Unpack, overload

from . import _core
from ._core import CompiledModel, Detection, Model, Prediction
from .session import Path, SessionOptions, compile_arguments, take_session_settings


class Predictor:
    """A model with its image pipeline and its head. Threads may share it.

    An image is a path or a uint8 array [height, width, 3]. A list or a tuple of them gives a list of results.
    """

    def __init__(
        self,
        model: Model | Path,
        *,
        batch: int = 0,
        bgr: bool = False,
        own_outputs: bool = False,
        **options: Unpack[SessionOptions],
    ) -> None:
        given: dict[str, Any] = dict(options)
        session = take_session_settings(given)
        self._core = _core.Predictor(*compile_arguments(model, given), session, batch, bgr, own_outputs)
        self.model: Model = self._core.model
        self.compiled: CompiledModel = self._core.compiled

    @overload
    def detect(self, images: list[Any] | tuple[Any, ...]) -> list[list[Detection]]: ...  # type: ignore[overload-overlap,unused-ignore]
    @overload
    def detect(self, images: object) -> list[Detection]: ...
    def detect(self, images: object) -> Any:
        """A detector's detections, best first."""
        if isinstance(images, list | tuple):
            return [each.detections for each in self._core.run(list(images), True)]
        return self._core.run([images], True)[0].detections

    @overload
    def predict(self, images: list[Any] | tuple[Any, ...]) -> list[Prediction]: ...  # type: ignore[overload-overlap,unused-ignore]
    @overload
    def predict(self, images: object) -> Prediction: ...
    def predict(self, images: object) -> Any:
        """Any model's results."""
        if isinstance(images, list | tuple):
            return self._core.run(list(images), False)
        return self._core.run([images], False)[0]
