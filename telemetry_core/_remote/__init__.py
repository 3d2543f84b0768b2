"""The way to a remote sink: fold storms, queue on disk, send from a thread."""
