"""NumPyro distributions over sparse word counts."""

from topica.likelihoods.base import Likelihood
from topica.likelihoods.distributions import Admixture, GaussianFactors, Mixture, PoissonFactors
from topica.likelihoods.paths import PathMixture

__all__ = ["Admixture", "GaussianFactors", "Likelihood", "Mixture", "PathMixture", "PoissonFactors"]
