import torch
import torchmetrics as tm
from torchmetrics.functional.clustering import normalized_mutual_info_score


def _over_batches(metrics, batch):
    collection = tm.MetricCollection(metrics)
    return [collection(*batch()) for _ in range(2)], collection.compute()


def classification():
    kinds = tm.Accuracy, tm.F1Score, tm.AUROC, tm.AveragePrecision, tm.ConfusionMatrix, tm.CalibrationError
    metrics = [kind(task="multiclass", num_classes=3) for kind in kinds]
    return _over_batches(metrics, lambda: (torch.randn(20, 3).softmax(1), torch.randint(3, (20,))))


def regression():
    metrics = [tm.MeanSquaredError(), tm.R2Score(), tm.PearsonCorrCoef(), tm.SpearmanCorrCoef()]
    return _over_batches(metrics, lambda: torch.randn(2, 20))


def images():
    metrics = [tm.image.StructuralSimilarityIndexMeasure(data_range=1.0), tm.image.PeakSignalNoiseRatio(1.0)]
    return _over_batches(metrics, lambda: torch.rand(1, 1, 16, 16) / 2 + torch.rand(2, 2, 1, 16, 16) / 2)


def clustering():
    return normalized_mutual_info_score(*torch.randint(3, (2, 20)))
