"""The cross-spectrum route, from settings to bandpowers and a likelihood."""
