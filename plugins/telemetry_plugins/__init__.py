"""The built-in plugins. Each uses only what a third party's plugin may use."""
