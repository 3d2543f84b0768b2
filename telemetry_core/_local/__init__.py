"""What stays on this machine: calling the local sinks, and the log's format on disk."""
