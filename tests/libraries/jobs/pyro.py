import pyro
import pyro.distributions as dist
import torch
from pyro.infer import HMC, MCMC, SVI, Predictive, Trace_ELBO, autoguide

DATA = [0.5, 1.5, 1.0, 2.0]


def _model(data=None):
    mean, scale = pyro.sample("mean", dist.Normal(0.0, 2.0)), pyro.sample("scale", dist.LogNormal(0.0, 0.5))
    with pyro.plate("data", len(DATA)):
        pyro.sample("observed", dist.Normal(mean, scale), obs=data)


def variational_inference():
    guide = autoguide.AutoNormal(_model)
    inference = SVI(_model, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
    losses = [inference.step(torch.tensor(DATA)) for _ in range(5)]
    return losses, guide.median(), Predictive(_model, guide=guide, num_samples=3)()["observed"]


def guide_that_traces_dependencies():
    pyro.clear_param_store()
    inference = SVI(_model, autoguide.AutoGaussian(_model), pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
    return [inference.step(torch.tensor(DATA)) for _ in range(2)]


def hamiltonian_monte_carlo():
    kernel = HMC(_model, step_size=0.1, num_steps=3, adapt_step_size=False, adapt_mass_matrix=False)
    chain = MCMC(kernel, num_samples=4, warmup_steps=1, disable_progbar=True)
    chain.run(torch.tensor(DATA))
    return dict(sorted(chain.get_samples().items()))
