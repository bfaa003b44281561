import gpytorch
import torch


def _prior(model, points):
    return gpytorch.distributions.MultivariateNormal(model.mean(points), model.kernel(points))


class Exact(gpytorch.models.ExactGP):
    forward = _prior


class Variational(gpytorch.models.ApproximateGP):
    forward = _prior

    def __init__(self, inducing):
        values = gpytorch.variational.CholeskyVariationalDistribution(len(inducing))
        super().__init__(gpytorch.variational.VariationalStrategy(self, inducing, values))


def _fit(model, objective, points, targets):
    model.mean, model.kernel = (
        gpytorch.means.ConstantMean(),
        gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel()),
    )
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.05), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(-objective(model(points), targets))
        losses[-1].backward()
        optimizer.step()
    with torch.no_grad():
        posterior = model.eval()(torch.linspace(0.1, 3, 5))
        return losses, posterior.mean, posterior.variance


def regression():
    points, likelihood = torch.linspace(0, 3, 12), gpytorch.likelihoods.GaussianLikelihood()
    model = Exact(points, points.sin(), likelihood)
    return _fit(model, gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model), points, points.sin())


def classification():
    points, model = torch.linspace(0, 3, 12), Variational(torch.linspace(0.2, 2.9, 4))
    objective = gpytorch.mlls.VariationalELBO(gpytorch.likelihoods.BernoulliLikelihood(), model, 12)
    return _fit(model, objective, points, (points > 1).float())
