"""What `telemetry_core.bridge` knows about other logging libraries."""
