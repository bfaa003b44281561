import torch
import torchinfo
from torch import nn


def summaries():
    convolutional = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 2))
    columns = "input_size", "output_size", "num_params", "mult_adds"
    first = torchinfo.summary(convolutional, (2, 3, 8, 8), col_names=columns, verbose=0)
    return str(first), str(torchinfo.summary(nn.LSTM(4, 8), input_data=torch.ones(5, 2, 4), verbose=0))
