"""Whose code is this, and is it what ran?

origins         whose a file is: the app's, a private dependency's, or public
libraries       which distributions are public or declared, by their installers' records
bundle          what stands in for those records in a frozen app
identity        the proof that a frame's code, and its text, is that file's
compiled        the same proof for the names in compiled code
"""

# ruff: noqa: F401
# mypy: implicit-reexport
from .compiled import compiled_names, is_programs_frame
from .files import EXTENSIONS, extension_modules, loaded_from, namespace_of, tolerating
from .identity import HEAP_TYPE, Module, Place, Source, Trust
from .origins import Origin, is_as_installed, is_stdlib_file
