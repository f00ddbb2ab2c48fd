"""From a run file to the calls that it asks for: wiring and caching, with no science."""
