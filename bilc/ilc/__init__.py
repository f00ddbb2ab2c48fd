"""The blind route: internal linear combinations and their likelihoods."""
