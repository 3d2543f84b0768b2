"""The programs whose failures the benchmarks report: a lending library, in several frameworks."""
