"""Probability distributions that can be sampled and differentiated."""

from jtensor.distributions import constraints, transforms, utils
from jtensor.distributions.bernoulli import Bernoulli
from jtensor.distributions.beta import Beta
from jtensor.distributions.binomial import Binomial
from jtensor.distributions.categorical import Categorical
from jtensor.distributions.cauchy import Cauchy
from jtensor.distributions.chi2 import Chi2
from jtensor.distributions.constraint_registry import biject_to, transform_to
from jtensor.distributions.dirichlet import Dirichlet
from jtensor.distributions.distribution import Distribution
from jtensor.distributions.exp_family import ExponentialFamily
from jtensor.distributions.exponential import Exponential
from jtensor.distributions.gamma import Gamma
from jtensor.distributions.geometric import Geometric
from jtensor.distributions.gumbel import Gumbel
from jtensor.distributions.half_normal import HalfNormal
from jtensor.distributions.independent import Independent
from jtensor.distributions.kl import kl_divergence, register_kl
from jtensor.distributions.laplace import Laplace
from jtensor.distributions.log_normal import LogNormal
from jtensor.distributions.mixture_same_family import MixtureSameFamily
from jtensor.distributions.multinomial import Multinomial
from jtensor.distributions.multivariate_normal import MultivariateNormal
from jtensor.distributions.normal import Normal
from jtensor.distributions.one_hot_categorical import OneHotCategorical, OneHotCategoricalStraightThrough
from jtensor.distributions.poisson import Poisson
from jtensor.distributions.studentT import StudentT
from jtensor.distributions.transformed_distribution import TransformedDistribution
from jtensor.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    CatTransform,
    ComposeTransform,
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
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "Laplace",
    "LogNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "PositiveDefiniteTransform",
    "PowerTransform",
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
    "biject_to",
    "constraints",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
    "transforms",
    "utils",
]
