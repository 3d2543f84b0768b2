"""Settings: their shape, their validation and their defaults."""

from .loading import ConfigSource, Program, load_config
from .schema import Config, NoOptions, OutboxLimits
from .validation import did_you_mean, nearest

__all__ = [
    "Config",
    "ConfigSource",
    "NoOptions",
    "OutboxLimits",
    "Program",
    "did_you_mean",
    "load_config",
    "nearest",
]
