"""A script: fails unless MUJOCO_GL can render. Given a CUDA index, prints that card's EGL index."""

import ctypes
import os
import sys

EGL_CUDA_DEVICE_NV = 0x323A


def egl_index(cuda_index: int) -> int | None:
    """EGL numbers cards differently from CUDA, but NVIDIA's driver tells each one's CUDA index."""
    from mujoco.egl import egl_ext

    signature = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(ctypes.c_ssize_t))
    query = signature(egl_ext.eglGetProcAddress("eglQueryDeviceAttribEXT"))
    for index, device in enumerate(egl_ext.eglQueryDevicesEXT()):
        answer = ctypes.c_ssize_t(-1)
        if query(device, EGL_CUDA_DEVICE_NV, ctypes.byref(answer)) and answer.value == cuda_index:
            return index
    return None


if __name__ == "__main__":
    import mujoco

    context = mujoco.GLContext(16, 16)
    context.make_current()
    mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 0).free()
    if os.environ["MUJOCO_GL"] == "egl" and sys.argv[1].isdecimal():
        print(egl_index(int(sys.argv[1])))
    context.free()
