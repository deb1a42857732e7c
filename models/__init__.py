"""The model zoo: one file a model, each a NumPyro program on the public `topica.Model`."""

from topica.models.cpf import CPF
from topica.models.cspf import CSPF
from topica.models.ctm import CTM
from topica.models.dmr import DMR
from topica.models.dtm import DTM
from topica.models.etm import ETM
from topica.models.gsdmm import GSDMM
from topica.models.hdp import HDP
from topica.models.hlda import HLDA
from topica.models.ideal_point import IdealPointTM
from topica.models.infoctm import InfoCTM
from topica.models.lda import LDA
from topica.models.lsa import LSA
from topica.models.narrative import NarrativeTM
from topica.models.nmf import NMF
from topica.models.online_lda import OnlineLDA
from topica.models.pf import PF
from topica.models.prodlda import ProdLDA
from topica.models.sage import SAGE
from topica.models.seeded_lda import SeededLDA
from topica.models.spf import SPF
from topica.models.stbs import STBS
from topica.models.stm import STM
from topica.models.tbip import TBIP
from topica.models.wordfish import Wordfish

__all__ = [
    "CPF",
    "CSPF",
    "CTM",
    "DMR",
    "DTM",
    "ETM",
    "GSDMM",
    "HDP",
    "HLDA",
    "LDA",
    "LSA",
    "NMF",
    "PF",
    "SAGE",
    "SPF",
    "STBS",
    "STM",
    "TBIP",
    "IdealPointTM",
    "InfoCTM",
    "NarrativeTM",
    "OnlineLDA",
    "ProdLDA",
    "SeededLDA",
    "Wordfish",
]
