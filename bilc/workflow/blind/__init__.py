"""The blind route, from settings to samples and a posterior."""
