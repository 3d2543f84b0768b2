"""Posting bytes over HTTP, in a way that stands up to forks, green threads and other libraries' patches."""
