"""Compiling and running, with the C++ API's options as keywords."""

import os
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast

from . import _core
from ._core import CompiledModel, Device, Model
from .errors import Error

if TYPE_CHECKING:
    import numpy as np

Path = str | PathLike[str]


class CompileOptions(TypedDict, total=False):
    device: Device | str | int
    precision: Literal["model", "f32", "f16"]
    f32_nodes: Sequence[str]
    portable: bool
    hopper: bool
    chains: bool
    defer_builds: bool
    score_threshold: float
    iou_threshold: float
    max_detections: int
    formats: Mapping[str, Literal["bfyx", "byxf", "yxfb", "fyxb"]]
    cache_dir: Path
    cache_bytes: int
    progress: Callable[[int, int], None]
    tuning_seconds: float
    tuning_progress: Callable[[int, int], None]


class SessionOptions(CompileOptions, total=False):
    queues: int
    most_plans: int
    most_turns: int
    profile: bool
    sleeps: bool


def _member(choices: Any, name: str) -> Any:
    if name not in choices.__members__:
        raise ValueError(f"found {name!r}, expected one of {', '.join(choices.__members__)}")
    return choices[name]


def _set(settings: object, name: str, value: object) -> None:
    try:
        setattr(settings, name, value)
    except TypeError:
        raise TypeError(f"found {name}={value!r}, expected {SessionOptions.__annotations__[name]}") from None


def take_session_settings(given: dict[str, Any]) -> _core.SessionSettings:
    settings = _core.SessionSettings()
    for name in given.keys() & (SessionOptions.__optional_keys__ - CompileOptions.__optional_keys__):
        _set(settings, name, given.pop(name))
    return settings


def compile_arguments(
    model: Model | Path, given: dict[str, Any]
) -> tuple[Model, Device, _core.CompileSettings]:
    if unknown := sorted(given.keys() - CompileOptions.__optional_keys__):
        raise TypeError(
            f"found the option '{unknown[0]}', expected one of {', '.join(CompileOptions.__annotations__)}"
        )
    device = given.pop("device", None)
    if "precision" in given:
        given["precision"] = _member(_core.Precision, given["precision"])
    if "formats" in given:
        given["formats"] = {name: _member(_core.Format, text) for name, text in given["formats"].items()}
    settings = _core.CompileSettings()
    for name, value in given.items():
        _set(settings.detection if hasattr(settings.detection, name) else settings, name, value)
    if not isinstance(device, Device):
        device = Device.best() if device is None else Device.find(str(device))
    return model if isinstance(model, Model) else _core.load(model), device, settings


def compile(model: Model | Path, **options: Unpack[CompileOptions]) -> CompiledModel:
    """Builds the programs, for inputs of any size. Threads may share the result."""
    return _core.compile(*compile_arguments(model, dict(options)))


class Session(_core.Session):
    """Runs a model. It belongs to one thread at a time."""

    def __init__(self, model: CompiledModel | Model | Path, **options: Unpack[SessionOptions]) -> None:
        given: dict[str, Any] = dict(options)
        is_onnx = isinstance(model, str | PathLike) and os.fspath(model).lower().endswith(".onnx")
        self._source = (os.path.abspath(cast(Path, model)), options) if is_onnx else None
        self._overriding: dict[frozenset[str], Session] = {}
        settings = take_session_settings(given)
        if not isinstance(model, CompiledModel):
            model = compile(model, **given)
        elif given:
            raise TypeError(f"found the option '{min(given)}' for a compiled model, expected it in compile()")
        super().__init__(model, settings)

    def run(self, inputs: Mapping[str, Any]) -> "dict[str, np.ndarray[Any, Any]]":
        """Takes and returns arrays by name. The outputs own their memory."""
        try:
            return dict(super().run(inputs))
        except Error:
            # An initialiser that the file lists as an input is compiled as a constant, until a run feeds it.
            names = frozenset(inputs)
            if self._source is None or names <= {each.name for each in self.model.inputs}:
                raise
        if names not in self._overriding:
            path, options = self._source
            model = _core.import_onnx(path, inputs=sorted(names))
            self._overriding[names] = Session(model, **options)
        return self._overriding[names].run(inputs)
