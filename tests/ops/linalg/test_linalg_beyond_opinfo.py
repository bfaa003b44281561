"""What PyTorch's operator database does not try: failures, singular input, second derivatives and rarer forms."""

import math

import pytest
import torch as pytorch
from oracle import agree, in_mode, outcome

import jtensor


def matrices(torch, *shape, dtype="float64"):
    parts = torch.randn(2, *shape, dtype=torch.float64)
    return parts[0] + 1j * parts[1] if dtype == "complex128" else parts[0].clone()


def message_of(torch, action):
    with pytest.raises(torch.linalg.LinAlgError) as caught:
        action()
    return str(caught.value)


@pytest.mark.parametrize("mode", ["auto", "compile"])
def test_failures_are_raised_at_the_call_or_reported_in_info(mode):
    def program(torch):
        linalg, batch = torch.linalg, torch.eye(5).repeat(3, 1, 1)
        batch[1, 3, 3] = batch[2, 0, 0] = 0
        failing = [linalg.inv, linalg.cholesky, lambda a: linalg.solve(a, a[0, 0]), lambda a: linalg.svd(a / 0)]
        messages = [message_of(torch, lambda: action(batch)) for action in failing]  # noqa: B023
        forms = linalg.inv_ex, linalg.cholesky_ex, linalg.lu_factor_ex
        return messages, [form(batch).info for form in forms], linalg.cond(batch, 1), batch.slogdet(), batch.logdet()

    with in_mode(mode):
        agree(program)


SMOOTH = {
    "solve": lambda torch, a: torch.linalg.solve(a, a.mT + 1),
    "det": lambda torch, a: a.det(),
    "slogdet": lambda torch, a: torch.stack([each + 0j for each in a.slogdet()]),
    "cholesky": lambda torch, a: torch.linalg.cholesky(a @ a.mH),
    "eigh": lambda torch, a: torch.linalg.eigh(a + a.mH)[1].abs(),
    "eig": lambda torch, a: torch.linalg.eig(a)[1].abs().sum(-1),
    "svd": lambda torch, a: (lambda u, s, vh: u @ vh * s[0])(*torch.linalg.svd(a[:2], False)),
    "qr": lambda torch, a: torch.linalg.qr(a[:2]).R,
    "pinv": lambda torch, a: torch.linalg.pinv(a[:2]),
    "matrix_exp": lambda torch, a: (3 * a).matrix_exp(),
    "norms": lambda torch, a: a.norm() + a.norm(3, 1) + a.norm(1) + a.norm(math.inf),
    "fft": lambda torch, a: torch.fft.irfft2(torch.fft.fft(a, 4), (3, 5)),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", SMOOTH)
def test_first_and_second_derivatives(name, dtype):
    def program(torch):
        a = matrices(torch, 3, 3, dtype=dtype).requires_grad_()
        (first,) = torch.autograd.grad((SMOOTH[name](torch, a) + 1).abs().square().sum(), a, create_graph=True)
        return first, torch.autograd.grad(first.abs().square().sum(), a)

    agree(program)


def test_gradients_where_a_formula_would_divide_by_zero():
    def program(torch):
        singular = torch.tensor([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)
        identity, points = torch.eye(3, requires_grad=True), torch.ones(30, 2, requires_grad=True)
        singular.det().backward()
        (torch.linalg.eigvalsh(identity).sum() + torch.linalg.svdvals(identity).sum()).backward()
        (torch.cdist(points, points).sum() + torch.cdist(points, points, 0.5).sum()).backward()
        return singular.grad, identity.grad, points.grad

    agree(program)


@pytest.mark.parametrize(("dtype", "hermitian"), [("float64", False), ("complex128", True)])
def test_ldl_of_indefinite_matrices(dtype, hermitian):
    def program(torch):
        half = matrices(torch, 4, 6, 6, dtype=dtype).tril(-1)
        factors = torch.linalg.ldl_factor(half + (half.mH if hermitian else half.mT), hermitian=hermitian)
        assert (factors.pivots < 0).any()
        return factors, torch.linalg.ldl_solve(*factors, half[..., :2], hermitian=hermitian)

    agree(program)


def test_least_squares_with_dependent_columns():
    def program(torch):
        a = matrices(torch, 6, 2)
        return torch.linalg.lstsq(torch.cat([a, a], 1), matrices(torch, 6), 1e-10, driver="gelsd")

    agree(program)


@pytest.mark.parametrize("shape", [(9, 5), (2, 5, 9)])
def test_randomized_decompositions_follow_the_seed(shape):
    def program(torch):
        a = matrices(torch, *shape)
        return [[each.abs() for each in form(a, q=3, niter=1)] for form in (torch.svd_lowrank, torch.pca_lowrank)]

    agree(program)


def test_einsum_forms():
    def program(torch):
        a, b = matrices(torch, 2, 3, 3), matrices(torch, 3, 1)
        torch.einsum("bii->ib", a).zero_()
        wrong = ["ij,jk", "ijk->ii", "ijk->l", "i.j", "iij", "ijkl"]
        return (
            torch.einsum(a, [..., 0, 1], b, [1, 2], [2, ..., 0]),
            torch.einsum(b, [30, 2]),
            torch.einsum("bij, jb, Ai", [a, b, b.T]),
            torch.einsum("...j,j...->", a, b),
            torch.einsum("ij,ik->ijk", b, b.float()),
            [outcome(lambda: torch.einsum(equation, a)) for equation in wrong],  # noqa: B023
        )

    agree(program)


def test_vander():
    agree(lambda torch: [torch.vander(torch.tensor([1, 2, 5]), *rest) for rest in ((), (0,), (1,), (4, True))])


def test_a_zero_beta_drops_nan():
    agree(lambda torch: torch.addmm(torch.full((2,), math.nan), torch.eye(2), torch.eye(2), beta=0, alpha=2))


def test_a_large_maximum_norm_keeps_nan():
    x = jtensor.ones(8192)
    x[5000] = math.nan
    with in_mode("compile"):
        assert math.isnan(x.norm(math.inf))


def test_names_of_gradients_and_results():
    def program(torch):
        a = (torch.eye(3) + 1).requires_grad_()
        linalg = torch.linalg
        results = [a.norm(), a.inverse(), a.det(), a.addmm(a, a), a.dist(a), torch.cdist(a, a)]
        results += [linalg.solve(a, a), linalg.cholesky(a), torch.fft.rfft(a), torch.einsum("ij,jk", a, a), a.kron(a)]
        return [type(each.grad_fn).__name__ for each in results], repr(linalg.qr(a.detach())), repr(a.slogdet())

    agree(program)


def test_every_function_of_the_namespaces_is_there():
    for ours, theirs in (
        (jtensor.linalg, pytorch.linalg),
        (jtensor.fft, pytorch.fft),
        (jtensor.signal.windows, pytorch.signal.windows),
    ):
        assert {name for name, value in vars(theirs).items() if callable(value) and name[0] != "_"} - {"Tensor"} <= set(
            vars(ours)
        )


def test_lstsq_gives_one_rank_for_a_matrix_that_is_broadcast():
    agree(lambda torch: tuple(torch.linalg.lstsq(torch.rand(1, 4, 3), torch.rand(2, 4, 3), driver="gelsd")), 1e-3, 1e-4)
