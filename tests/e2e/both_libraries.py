"""Run by test_real_library.py under RealLibrary.command(). For each line of input, a Python
expression in `nvml`, it prints as JSON what that gives with the real library and the simulated."""

import ctypes
import json
import os
import struct
import sys
from ctypes import byref, c_uint, c_uint64, c_void_p


def by_pid(rows):
    return sorted(rows, key=lambda row: row[1])


class Library:
    """Calls are on GPU 0, and return their answer, or the error code as a negative number."""

    def __init__(self, name):
        self.lib, self.gpu = ctypes.CDLL(name), c_void_p()

    def start(self):
        count = c_uint()
        return -(self.lib.nvmlInit_v2() or self.lib.nvmlDeviceGetCount_v2(byref(count))
                 or self.lib.nvmlDeviceGetHandleByIndex_v2(0, byref(self.gpu))) or count.value

    def handle(self, index):
        return -self.lib.nvmlDeviceGetHandleByIndex_v2(index, byref(c_void_p()))

    def has(self, name):
        return hasattr(self.lib, name)

    def text(self, name):
        buffer = ctypes.create_string_buffer(96)
        return -getattr(self.lib, name)(self.gpu, buffer, 96) or buffer.value.decode()

    def samples(self, after=0, kind=1):
        count, buffer = c_uint(256), ctypes.create_string_buffer(256 * 16)
        return (-self.lib.nvmlDeviceGetSamples(self.gpu, kind, c_uint64(after), byref(c_uint()),
                                               byref(count), buffer)
                or list(struct.iter_unpack("QI4x", buffer))[:count.value])

    def rows(self, after=0, room=256):
        count, buffer = c_uint(room), ctypes.create_string_buffer(256 * 32)
        return (-self.lib.nvmlDeviceGetProcessUtilization(self.gpu, buffer, byref(count),
                                                          c_uint64(after))
                or by_pid([(stamp, pid, *means) for pid, stamp, *means
                           in struct.iter_unpack("I4xQ4I", buffer)][:count.value]))

    def infos(self, after=0):
        buffer = ctypes.create_string_buffer(256 * 40)
        request = ctypes.create_string_buffer(
            struct.pack("IIQP", 0x01000018, 256, after, ctypes.addressof(buffer)))
        return (-self.lib.nvmlDeviceGetProcessesUtilizationInfo(self.gpu, request)
                or by_pid(list(struct.iter_unpack("Q7I4x", buffer))[
                    :struct.unpack_from("4xI", request)[0]]))


if __name__ == "__main__":
    real, simulated = Library("libnvidia-ml.so.1"), Library(os.environ["GPUTALLY_SIM_LIBRARY"])
    for line in sys.stdin:
        print(json.dumps([eval(line, {"nvml": each}) for each in (real, simulated)]), flush=True)
