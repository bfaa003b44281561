"""Threads and worker processes."""

from concurrent.futures import ThreadPoolExecutor


def case_unread_result_is_read_from_many_threads(torch):
    """Several threads can extend and read one result that the main thread never read."""
    shared = (torch.arange(100, dtype=torch.float64) + 2.0**40).cumsum(0)
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda k: int((shared[-1] + k).item()), range(8)))


def case_grad_mode_is_per_thread(torch):
    """no_grad in one thread does not stop others from running their own backward passes."""

    def work(k):
        x = torch.full((2,), float(k), requires_grad=True)
        for _ in range(20):
            (x * x).sum().backward()
        return x.grad.tolist()

    with torch.no_grad(), ThreadPoolExecutor(3) as pool:
        return list(pool.map(work, range(3))), torch.is_grad_enabled()


def case_loader_workers_compute_with_tensors(torch):
    """Loader workers started after tensors were used can compute items and return them in order."""
    source = torch.arange(12.0).view(6, 2) * 2
    source.sum().item()

    class Squares(torch.utils.data.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, i):
            return source[i] ** 2, i

    loader = torch.utils.data.DataLoader(
        Squares(), batch_size=4, num_workers=1, timeout=20, multiprocessing_context="fork"
    )
    return [(x.tolist(), i.tolist(), str(i.dtype)) for x, i in loader]
