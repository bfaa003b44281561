import functools

import torch
from torch_geometric import nn, utils
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader


def _graph():
    return Data(torch.randn(6, 4), utils.to_undirected(torch.randint(6, (2, 8)), num_nodes=6))


def _layer(make):
    batch, layer = next(iter(DataLoader([_graph(), _graph()], 2))), make()
    features = batch.x.requires_grad_()
    pooled = nn.global_mean_pool(layer(features, batch.edge_index), batch.batch)
    pooled.square().sum().backward()
    return pooled, features.grad


def batching_in_a_worker():
    return [
        (batch.x, batch.edge_index, batch.batch) for batch in DataLoader([_graph() for _ in range(3)], 2, num_workers=1)
    ]


def sparse_adjacency():
    graph = _graph()
    adjacency = utils.to_torch_csr_tensor(graph.edge_index, size=6)
    return nn.SAGEConv(4, 3)(graph.x, adjacency), utils.to_dense_adj(graph.edge_index), repr(graph)


LAYERS = {
    "gcn": lambda: nn.GCNConv(4, 3),
    "gat": lambda: nn.GATConv(4, 3, heads=2),
    "sage": lambda: nn.SAGEConv(-1, 3, aggr="max"),
    "gin": lambda: nn.GINConv(nn.MLP([4, 8, 3])),
    "transformer": lambda: nn.TransformerConv(4, 3),
}
CASES = {name: functools.partial(_layer, make) for name, make in LAYERS.items()}
