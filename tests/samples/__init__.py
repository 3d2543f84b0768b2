"""App code for the tests. pytest rewrites test modules, which makes them untrusted."""
