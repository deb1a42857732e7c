"""The model zoo: one file a model, each a NumPyro program on the public `topica.Model`."""

from topica.models.ctm import CTM
from topica.models.lda import LDA
from topica.models.lsa import LSA
from topica.models.nmf import NMF
from topica.models.pf import PF
from topica.models.prodlda import ProdLDA

__all__ = ["CTM", "LDA", "LSA", "NMF", "PF", "ProdLDA"]
