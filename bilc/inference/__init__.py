"""Priors, best fits, quadrature, importance sampling and summaries."""
