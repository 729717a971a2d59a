"""What the generators of random nodes share."""

import dataclasses
import random

import numpy as np

GENERATORS = []


def generates(*operators):
    """Registers a function from a Draw and an operator's name to a Case."""

    def register(function):
        GENERATORS.extend((operator, function) for operator in operators)
        return function

    return register


class Case:
    """Inputs are arrays, or None for one that is left out. Those in a list become i64 constants."""

    def __init__(self, *inputs, opset=18, outputs=1, steps=0, **attributes):
        self.inputs, self.opset, self.outputs, self.steps = inputs, opset, outputs, steps
        self.attributes = {name: value for name, value in attributes.items() if value is not None}


@dataclasses.dataclass
class Constant:
    array: np.ndarray


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.arrays = np.random.default_rng(seed)

    def flag(self):
        return self.randint(0, 1)

    def maybe(self, value):
        return value if self.flag() else None

    def numbers(self, count, lowest, highest):
        return [self.randint(lowest, highest) for _ in range(count)]

    def shape(self, lowest_rank=1, highest_rank=4, longest=7):
        return self.numbers(self.randint(lowest_rank, highest_rank), 1, longest)

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank):
        return [axis - rank * self.flag() for axis in self.sample(range(rank), self.randint(1, rank))]

    def broadcast(self, shape):
        return [size if self.random() < 0.7 else 1 for size in shape[self.randint(0, len(shape)) :]]

    def floats(self, *shape, scale=1.0):
        return np.asarray(self.arrays.normal(0, scale, shape), np.float32)

    def integers(self, shape, lowest, highest, dtype=np.int64):
        return np.asarray(self.arrays.integers(lowest, highest, shape, endpoint=True)).astype(dtype)

    def any_type(self):
        return self.choice([np.float32, np.float32, np.int64, np.int32])

    def values(self, shape, dtype=None, largest=9):
        dtype = dtype or self.any_type()
        return (
            self.floats(*shape, scale=2)
            if dtype is np.float32
            else self.integers(shape, -largest, largest, dtype)
        )

    def weights(self, *shape):
        array = self.floats(*shape, scale=0.5)
        return Constant(array) if self.random() < 0.8 else array
