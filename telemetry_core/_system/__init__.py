"""Files, threads and counters that stand up to forks, signals, daemons and green threads."""
