"""The parametric route: foreground model and multi-frequency likelihoods."""
