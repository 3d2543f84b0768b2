"""Files, locks, threads and notices that stand up to forks, signals, daemons and green threads."""
