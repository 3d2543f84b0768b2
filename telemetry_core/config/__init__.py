"""Settings: their shape, their validation and their defaults."""

from .loading import ConfigSource, Program, load_config
from .schema import Config, NoOptions, OutboxLimits, do_not_track
from .validation import did_you_mean, nearest

__all__ = [
    "Config",
    "ConfigSource",
    "NoOptions",
    "OutboxLimits",
    "Program",
    "did_you_mean",
    "do_not_track",
    "load_config",
    "nearest",
]
