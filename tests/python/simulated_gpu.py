"""A tiny GPU array library on the driver API, with the few names of CuPy's that shapejit uses."""

import contextlib
import ctypes
import threading
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np

TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}  # DLPack's.
CUDA = 2
CUDA_MANAGED = 13
CAPTURE_MODE_RELAXED = 2
driver = ctypes.CDLL("libcuda.so.1")
create_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
get_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
exported = []  # Nothing is ever freed.
workspace_sizes = []
thread_state = threading.local()


class ManagedTensor(ctypes.Structure):
    _fields_ = (
        *[("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)],
        *[("manager", c_void_p), ("deleter", c_void_p)],
    )


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def new_handle(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def allocate_memory(byte_count):
    """As PyTorch's allocator does, this uses the relaxed mode so that it works during a capture."""
    mode = ctypes.c_int(CAPTURE_MODE_RELAXED)
    call("cuThreadExchangeStreamCaptureMode", byref(mode))
    memory = new_handle("cuMemAlloc_v2", c_size_t(byte_count)).value if byte_count else 0
    call("cuThreadExchangeStreamCaptureMode", byref(mode))
    return memory


def allocate_workspace(byte_count):
    workspace_sizes.append(byte_count)
    return SimpleNamespace(ptr=allocate_memory(byte_count))


def get_current_stream():
    stream = getattr(thread_state, "stream", STREAM)

    def is_capturing():
        status = ctypes.c_int()
        call("cuStreamGetCaptureInfo_v3", stream, byref(status), None, None, None, None, None)
        return status.value != 0

    return SimpleNamespace(ptr=stream.value or 0, is_capturing=is_capturing)


@contextlib.contextmanager
def use_stream(stream):
    thread_state.stream = stream
    try:
        yield
    finally:
        del thread_state.stream


call("cuInit", 0)
call("cuCtxPushCurrent_v2", new_handle("cuDevicePrimaryCtxRetain", 0))
STREAM = new_handle("cuStreamCreate", 1)  # It does not synchronize with the default stream.


class DeviceArray:
    """`host_view` is a view of a NumPy array that has the device memory's size, and does the arithmetic of strides."""

    device_type = CUDA

    def __init__(self, block, memory, host_view):
        self.block, self.memory, self.host_view = block, memory, host_view
        self.data = SimpleNamespace(ptr=memory + host_view.ctypes.data - block.ctypes.data)

    @classmethod
    def allocate(cls, shape, dtype):
        block = np.zeros(shape, dtype)
        return cls(block, allocate_memory(block.nbytes), block)

    @classmethod
    def of(cls, values):
        """The values arrive in the order of STREAM, and the simulator runs a stream as late as it may."""
        staged, array = cls.allocate(values.shape, values.dtype), cls.allocate(values.shape, values.dtype)
        size = c_size_t(values.nbytes)
        call("cuMemcpyHtoD_v2", c_void_p(staged.memory), values.tobytes(), size)
        call("cuStreamSynchronize", None)
        call("cuMemcpyDtoDAsync_v2", c_void_p(array.memory), c_void_p(staged.memory), size, STREAM)
        return array

    def __getitem__(self, index):
        return type(self)(self.block, self.memory, self.host_view[index])

    def transpose(self, axes):
        return type(self)(self.block, self.memory, self.host_view.transpose(axes))

    def peek(self):
        """Reads without waiting for STREAM."""
        call("cuMemcpyDtoH_v2", c_void_p(self.block.ctypes.data), c_void_p(self.memory), c_size_t(self.block.nbytes))
        return self.host_view.copy()

    def get(self):
        call("cuStreamSynchronize", STREAM)
        return self.peek()

    def export_stride(self, byte_stride):
        return byte_stride // self.host_view.itemsize

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, *, stream=None):
        if stream != -1:
            event = new_handle("cuEventCreate", 2)
            call("cuEventRecord", event, STREAM)
            call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        host_view, ints = self.host_view, c_int64 * self.host_view.ndim
        strides = ints(*map(self.export_stride, host_view.strides))
        element = (TYPE_CODES[host_view.dtype.name.rstrip("0123456789")], 8 * host_view.itemsize, 1)
        exported.append(
            ManagedTensor(self.data.ptr, self.device_type, 0, host_view.ndim, *element, ints(*host_view.shape), strides)
        )
        return create_capsule(ctypes.addressof(exported[-1]), b"dltensor", None)


class ndarray(DeviceArray):
    """With this module substituted for cupy, shapejit knows this array's stream and allocator."""

    def export_stride(self, byte_stride):
        """CuPy divides as an unsigned number."""
        return byte_stride % 2**64 // self.host_view.itemsize


empty = ndarray.allocate
cuda = SimpleNamespace(get_device_id=lambda: 0, get_current_stream=get_current_stream, alloc=allocate_workspace)


class Managed(DeviceArray):
    """Managed memory, whose device_id in DLPack is 0 on every GPU."""

    device_type = CUDA_MANAGED

    @classmethod
    def allocate_on(cls, ordinal, shape, dtype):
        call("cuCtxPushCurrent_v2", new_handle("cuDevicePrimaryCtxRetain", ordinal))
        array = cls.allocate(shape, dtype)
        new_handle("cuCtxPopCurrent_v2")
        return array


class UnknownLibraryArray(DeviceArray):
    """An array of a library that shapejit knows only through DLPack and the array API."""

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=self.from_dlpack)

    @classmethod
    def from_dlpack(cls, source):
        assert source.__dlpack_device__() == (CUDA, 0)
        exported.append(source.__dlpack__(stream=STREAM.value))
        tensor = ManagedTensor.from_address(get_capsule_pointer(exported[-1], b"dltensor"))
        shape, size = tensor.shape[: tensor.ndim], tensor.bits // 8
        block = np.zeros(np.prod(shape, dtype=int), f"{'iuf'[tensor.code]}{size}")
        strides = [stride * size for stride in tensor.strides[: tensor.ndim]]
        return cls(block, tensor.data, np.lib.stride_tricks.as_strided(block, shape, strides))
