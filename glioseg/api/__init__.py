"""The Python functions that run a bundle. Users import them from `glioseg` itself."""
