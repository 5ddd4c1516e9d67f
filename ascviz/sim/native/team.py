"""Lets threads join a compiled job without the GIL, in a microsecond if they are still watching.

A leader posts a job on a shared board, works on it, takes it down, and waits for those who
joined. It never waits for a thread that has not.
"""

from enum import IntEnum
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

from .compiler import IS_X86
from .routines import call, read
from .vectors import I64, Tensor, Value, Variable, repeat, when

# A thread that gave way at once could lose its CPU for far longer than it has to wait. These
# looks take about 0.2 ms, and the rest 2 ms more if no other thread wants the CPU.
_EAGER_LOOKS = 8000
_LOOKS = 2 * _EAGER_LOOKS


class Board(IntEnum):
    """Places on the board."""

    JOB = 0  # the address of a LeadArguments, or 0
    SERIAL = 1  # of the jobs posted
    INSIDE = 2  # the threads that may be reading the job
    SEATS_TAKEN = 3
    RECALLS = 4  # a change sends watchers back to Python
    SIZE = 8


class LeadArguments(NamedTuple):
    """The arguments of `lead`, which those of the job's routine follow."""

    board: Value
    give_way: Value
    routine: Value
    seats: Value


class Seat(NamedTuple):
    """What a job's routine is called with. The leader's `number` is 0."""

    arguments: Value
    number: Value


class WatchArguments(NamedTuple):
    """The arguments of `watch`."""

    board: Value
    give_way: Value


def lead(words: Value) -> None:
    job = read(LeadArguments, words)
    board, zero = Tensor.at(job.board, I64), words.like(0)
    with when(job.seats > 1):
        board.atomic("xchg", 1, Board.SEATS_TAKEN.value)
        board.atomic("xchg", words, Board.JOB.value)
        board.atomic("add", 1, Board.SERIAL.value)
    _take_seat(words, zero)
    with when(job.seats > 1):
        board.atomic("xchg", 0, Board.JOB.value)
        looks = Variable(zero)
        with repeat(words.builder) as proceed_if:
            proceed_if(board.load_shared(Board.INSIDE.value) > 0)
            _wait(looks, job.give_way)


def watch(words: Value) -> None:
    """Join each job that is posted, until none has come for a while."""
    at = read(WatchArguments, words)
    board, zero = Tensor.at(at.board, I64), words.like(0)
    recalls, seen, looks = board.load_shared(Board.RECALLS.value), Variable(zero), Variable(zero)
    with repeat(words.builder) as proceed_if:
        proceed_if((looks.get() < _LOOKS) & board.load_shared(Board.RECALLS.value).equals(recalls))
        serial = board.load_shared(Board.SERIAL.value)
        with when(~serial.equals(seen.get())):
            seen.set(serial)
            looks.set(zero)
            board.atomic("add", 1, Board.INSIDE.value)
            job = board.load_shared(Board.JOB.value)
            with when(~job.equals(0)):
                _take_seat(job, board.atomic("add", 1, Board.SEATS_TAKEN.value))
            board.atomic("sub", 1, Board.INSIDE.value)
        _wait(looks, at.give_way)


def _wait(looks: Variable, give_way: Value) -> None:
    looks.set(looks.get() + 1)
    with when(looks.get() > _EAGER_LOOKS):
        call(give_way, [give_way])
    if IS_X86:
        builder, signature = give_way.builder, ir.FunctionType(ir.VoidType(), [])
        pause = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.sse2.pause")
        builder.call(pause, [])


def _take_seat(words: Value, number: Value) -> None:
    job = read(LeadArguments, words)
    with when(number < job.seats):
        call(job.routine, Seat(words + 8 * len(job), number))
