"""The log format on disk: its records, its files and the journal that outlives a kill."""
