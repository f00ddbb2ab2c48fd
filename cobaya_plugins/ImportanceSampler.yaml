# Weighted, independent samples of a run with CrossSpectra, in seconds. See docs/cross-spectra.md.

# Stop when the weights are worth this many independent samples, over all MPI ranks.
effective_samples: 2000
seed:
# Tells GetDist that the samples are not a Markov chain.
sampler_type: uncorrelated
