"""Each check of the simulated driver fails a call that breaks its rule, and passes one that keeps it."""

import ctypes
import shutil
from ctypes import byref, c_uint32, c_uint64
from pathlib import Path

import pytest

import build

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, INVALID_PTX, INVALID_HANDLE = 1, 2, 201, 218, 400
ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, LAUNCH_FAILED = 700, 716, 719
LEGACY, PER_THREAD, GARBAGE = 1, 2, 0xA5A5A5A5
DYNAMIC_SHARED_LIMIT = 8

# Each thread writes its neighbour's number. Only those below `passing` reach the barrier, and `shuffling` the shuffle.
PTX = """
.extern .shared .align 16 .b8 memory[];
.visible .entry neighbours(
    .param .u64 out,
    .param .u32 passing,
    .param .u32 shuffling
)
.maxntid 64, 1, 1
{
    .reg .pred %p<3>;
    .reg .b32 %r<6>;
    .reg .b64 %rd<5>;
    mov.u32 %r1, %tid.x;
    ld.param.u32 %r2, [passing];
    setp.ge.u32 %p1, %r1, %r2;
    @%p1 bra $end;
    bar.sync 0;
    ld.param.u32 %r2, [shuffling];
    setp.ge.u32 %p1, %r1, %r2;
    @%p1 bra $end;
    shfl.sync.bfly.b32 %r3|%p2, %r1, 1, 31, -1;
    mul.wide.u32 %rd1, %r1, 4;
    mov.u64 %rd2, memory;
    add.s64 %rd2, %rd2, %rd1;
    st.shared.u32 [%rd2], %r3;
    ld.shared.u32 %r4, [%rd2];
    ld.param.u64 %rd3, [out];
    add.s64 %rd3, %rd3, %rd1;
    st.global.u32 [%rd3], %r4;
$end:
    ret;
}
"""
NEIGHBOURS = [thread ^ 1 for thread in range(64)]


class Driver:
    """A private copy of the library, since a fault spoils its context for good."""

    def __init__(self, folder: Path) -> None:
        self.library = ctypes.CDLL(shutil.copy(build.driver(), folder / "private.so"))
        assert self.call("cuInit", 0) == self.call("cuCtxSetCurrent", self.make("cuDevicePrimaryCtxRetain", 0)) == 0
        self.kernel = self.make("cuModuleGetFunction", self.make("cuModuleLoadData", PTX.encode()), b"neighbours")
        self.out = self.make("cuMemAlloc_v2", 256)

    def call(self, name: str, *arguments: object) -> int:
        return getattr(self.library, name)(*(c_uint64(one) if isinstance(one, int) else one for one in arguments))

    def make(self, name: str, *arguments: object) -> int:
        made = c_uint64()
        assert self.call(name, byref(made), *arguments) == 0
        return made.value

    def launch(self, stream: int = PER_THREAD, **changes: int) -> int:
        it = {"offset": 0, "blocks": 1, "threads": 64, "shared": 256, "passing": 64, "shuffling": 64} | changes
        values = [c_uint64(self.out + it["offset"]), c_uint32(it["passing"]), c_uint32(it["shuffling"])]
        parameters = (c_uint64 * 3)(*map(ctypes.addressof, values))
        shape = it["blocks"], 1, 1, it["threads"], 1, 1
        return self.call("cuLaunchKernel", self.kernel, *shape, it["shared"], stream, parameters, None)

    def read(self, stream: int = PER_THREAD) -> list[int]:
        words = (c_uint32 * 64)()
        assert self.call("cuMemcpyDtoHAsync_v2", words, self.out, 256, stream) == 0
        assert not any(words), "the copy ran before anything waited for it"
        assert self.call("cuStreamSynchronize", stream) == 0
        return list(words)


@pytest.fixture
def driver(tmp_path: Path) -> Driver:
    return Driver(tmp_path)


@pytest.mark.parametrize(
    ("writer", "reader", "is_ordered"),
    [
        ("own", "own", True),
        ("legacy", "own", True),
        ("blocking", "legacy", True),
        ("blocking", "own", False),
        ("non-blocking", "legacy", False),
        ("legacy", "non-blocking", False),
    ],
)
def test_only_a_wait_orders_two_streams(driver: Driver, writer: str, reader: str, is_ordered: bool) -> None:
    streams = {"own": PER_THREAD, "legacy": LEGACY}
    streams |= {"blocking": driver.make("cuStreamCreate", 0), "non-blocking": driver.make("cuStreamCreate", 1)}
    assert driver.launch(streams[writer]) == 0
    assert driver.read(streams[reader]) == (NEIGHBOURS if is_ordered else [GARBAGE] * 64)
    event = driver.make("cuEventCreate", 0)
    assert driver.call("cuEventRecord", event, streams[writer]) == 0
    assert driver.call("cuStreamWaitEvent", streams[reader], event, 0) == 0
    assert driver.read(streams[reader]) == NEIGHBOURS


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"offset": 4}, ILLEGAL_ADDRESS, "offset 256 of an allocation of 256 bytes"),
        ({"offset": -4}, ILLEGAL_ADDRESS, "in no allocation"),
        ({"offset": 2}, MISALIGNED_ADDRESS, "misaligned"),
        ({"shared": 252}, ILLEGAL_ADDRESS, "offset 252 of 252 bytes of shared memory"),
        ({"passing": 32}, LAUNCH_FAILED, "only some threads of the block reached a barrier"),
        ({"shuffling": 40}, LAUNCH_FAILED, "only some lanes of a shuffle"),
    ],
)
def test_a_kernels_fault_is_sticky(
    driver: Driver, capfd: pytest.CaptureFixture[str], changes: dict[str, int], status: int, words: str
) -> None:
    assert driver.launch(**changes) == 0
    assert driver.call("cuCtxSynchronize") == driver.launch() == status
    assert words in capfd.readouterr().err


def test_memory_that_is_freed_under_queued_work_is_a_fault(driver: Driver) -> None:
    assert driver.launch() == driver.call("cuMemFree_v2", driver.out) == 0
    assert driver.call("cuCtxSynchronize") == ILLEGAL_ADDRESS


def test_bad_calls_are_refused_and_spoil_nothing(driver: Driver) -> None:
    assert driver.launch(threads=65) == driver.launch(blocks=0) == driver.launch(shared=49 << 10) == INVALID_VALUE
    assert driver.launch(stream=77) == INVALID_HANDLE
    assert driver.call("cuMemsetD8Async", driver.out + 1, 0, 256, PER_THREAD) == INVALID_VALUE
    assert driver.call("cuFuncSetAttribute", driver.kernel, DYNAMIC_SHARED_LIMIT, 228 << 10) == INVALID_VALUE
    assert driver.call("cuFuncSetAttribute", driver.kernel, DYNAMIC_SHARED_LIMIT, 49 << 10) == 0
    assert driver.launch(shared=49 << 10) == 0
    assert driver.read() == NEIGHBOURS


def test_a_call_needs_a_current_context(driver: Driver) -> None:
    context = driver.make("cuCtxPopCurrent_v2")
    assert driver.launch() == driver.call("cuMemAlloc_v2", byref(c_uint64()), 16) == INVALID_CONTEXT
    assert driver.call("cuCtxPushCurrent_v2", context) == driver.launch() == 0


def test_an_unknown_instruction_is_an_error(driver: Driver, capfd: pytest.CaptureFixture[str]) -> None:
    ptx = PTX.replace("add.s64", "add.cc.s64").encode()
    assert driver.call("cuModuleLoadData", byref(c_uint64()), ptx) == INVALID_PTX
    assert "the instruction add.cc.s64 is unknown" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("fault", "status", "words"), [("", 0, NEIGHBOURS), ("full", OUT_OF_MEMORY, NEIGHBOURS), ("dead-kernels", 0, None)]
)
def test_each_fault_does_only_what_it_says(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, fault: str, status: int, words: list[int] | None
) -> None:
    monkeypatch.setenv("SIMULATED_GPU_FAULT", fault)
    driver = Driver(tmp_path)
    assert driver.call("cuMemAlloc_v2", byref(c_uint64()), 1 << 20) == status
    assert driver.launch() == 0
    assert driver.read() == (words or [GARBAGE] * 64)
