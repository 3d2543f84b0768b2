"""The running pipeline: finding plugins, dispatching events, starting and stopping."""
