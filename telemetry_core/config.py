"""The settings in force, as a plugin's hooks receive them."""

from ._config.schema import Config, Level

__all__ = ["Config", "Level"]
