import tempfile

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import ops, transforms, tv_tensors
from torchvision.transforms import v2

CORNERS = [[2.0, 3, 30, 40], [4, 4, 32, 41], [40, 5, 60, 20]]


def _image():
    return Image.fromarray(np.random.randint(0, 256, (48, 64, 3), "uint8"))


def first_transforms():
    steps = transforms.RandomResizedCrop(32), transforms.ToTensor(), transforms.ColorJitter(0.3, 0.3, 0.3, 0.1)
    return transforms.Compose([*steps, transforms.Normalize([0.5], [0.2])])(_image())


def second_transforms():
    boxes = tv_tensors.BoundingBoxes(CORNERS, format="XYXY", canvas_size=(48, 64))
    steps = v2.ToImage(), v2.ToDtype(torch.float32, True), v2.RandomAffine(15, interpolation=2), v2.GaussianBlur(3)
    results = v2.Compose([*steps, v2.Resize((20, 30)), v2.RandomHorizontalFlip(1)])(_image(), boxes)
    return results, [type(each).__name__ for each in results], repr(boxes)


def dataset():
    with tempfile.TemporaryDirectory() as folder:
        for label in "ab":
            _image().save(f"{tempfile.mkdtemp(prefix=label, dir=folder)}/image.png")
        images = torchvision.datasets.ImageFolder(folder, transforms.ToTensor())
        batch, labels = next(iter(torch.utils.data.DataLoader(images, 2, shuffle=True)))
    return torchvision.utils.make_grid(batch), labels


@torch.no_grad()
def models():
    names = "resnet18", "squeezenet1_1", "shufflenet_v2_x0_5"
    return [torchvision.models.get_model(name, num_classes=5).eval()(torch.rand(1, 3, 32, 32)) for name in names]


def box_ops():
    boxes = torch.tensor(CORNERS)
    return (
        ops.box_iou(boxes, boxes),
        ops.box_convert(boxes, "xyxy", "cxcywh"),
        ops.complete_box_iou_loss(boxes, boxes + 1),
    )
