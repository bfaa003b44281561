"""Probability distributions that can be sampled and differentiated."""

from jtensor.distributions import constraints, transforms, utils
from jtensor.distributions.bernoulli import Bernoulli
from jtensor.distributions.beta import Beta
from jtensor.distributions.binomial import Binomial
from jtensor.distributions.categorical import Categorical
from jtensor.distributions.cauchy import Cauchy
from jtensor.distributions.chi2 import Chi2
from jtensor.distributions.constraint_registry import biject_to, transform_to
from jtensor.distributions.continuous_bernoulli import ContinuousBernoulli
from jtensor.distributions.dirichlet import Dirichlet
from jtensor.distributions.distribution import Distribution
from jtensor.distributions.exp_family import ExponentialFamily
from jtensor.distributions.exponential import Exponential
from jtensor.distributions.fishersnedecor import FisherSnedecor
from jtensor.distributions.gamma import Gamma
from jtensor.distributions.generalized_pareto import GeneralizedPareto
from jtensor.distributions.geometric import Geometric
from jtensor.distributions.gumbel import Gumbel
from jtensor.distributions.half_cauchy import HalfCauchy
from jtensor.distributions.half_normal import HalfNormal
from jtensor.distributions.independent import Independent
from jtensor.distributions.inverse_gamma import InverseGamma
from jtensor.distributions.kl import kl_divergence, register_kl
from jtensor.distributions.kumaraswamy import Kumaraswamy
from jtensor.distributions.laplace import Laplace
from jtensor.distributions.lkj_cholesky import LKJCholesky
from jtensor.distributions.log_normal import LogNormal
from jtensor.distributions.logistic_normal import LogisticNormal
from jtensor.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from jtensor.distributions.mixture_same_family import MixtureSameFamily
from jtensor.distributions.multinomial import Multinomial
from jtensor.distributions.multivariate_normal import MultivariateNormal
from jtensor.distributions.negative_binomial import NegativeBinomial
from jtensor.distributions.normal import Normal
from jtensor.distributions.one_hot_categorical import OneHotCategorical, OneHotCategoricalStraightThrough
from jtensor.distributions.pareto import Pareto
from jtensor.distributions.poisson import Poisson
from jtensor.distributions.relaxed_bernoulli import RelaxedBernoulli
from jtensor.distributions.relaxed_categorical import RelaxedOneHotCategorical
from jtensor.distributions.studentT import StudentT
from jtensor.distributions.transformed_distribution import TransformedDistribution
from jtensor.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    CumulativeDistributionTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from jtensor.distributions.uniform import Uniform
from jtensor.distributions.von_mises import VonMises
from jtensor.distributions.weibull import Weibull
from jtensor.distributions.wishart import Wishart

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CatTransform",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "biject_to",
    "constraints",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
    "transforms",
    "utils",
]
