"""NumPyro distributions over sparse word counts."""

from topica.likelihoods.distributions import Admixture, GaussianFactors, Mixture, PoissonFactors

__all__ = ["Admixture", "GaussianFactors", "Mixture", "PoissonFactors"]
