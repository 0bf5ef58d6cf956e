"""One exception for each status of the C API."""


class Error(Exception):
    """The base of all of Redpoll's exceptions."""


class ArgumentError(Error, ValueError):
    """The call was wrong, such as an input of the wrong name, shape or type."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error):
    """A model, kernel or other file is damaged or of another kind."""


class UnsupportedError(Error):
    """Valid, but not on this device or in this version."""


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory ran out."""


class NoDeviceError(Error):
    """The device that was named is absent or cannot be opened."""


class DeviceError(Error):
    """The driver failed a call. The device may still work."""


class DeviceLostError(DeviceError):
    """The device is gone: drop its objects and open it again."""


class TimedOutError(Error, TimeoutError):
    """The time ran out first."""


class CancelledError(Error):
    """The caller stopped the work."""


class LimitError(Error):
    """The input exceeds a stated limit."""


class InternalError(Error):
    """A fault in Redpoll: please report it."""


BY_STATUS_NAME: dict[str, type[Error]] = {
    "argument": ArgumentError,
    "io": FileError,
    "format": FormatError,
    "unsupported": UnsupportedError,
    "memory": OutOfMemoryError,
    "no-device": NoDeviceError,
    "device": DeviceError,
    "device-lost": DeviceLostError,
    "timeout": TimedOutError,
    "cancelled": CancelledError,
    "limit": LimitError,
    "internal": InternalError,
}
