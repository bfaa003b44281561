import kornia
import torch


def filters_and_colours():
    images = torch.rand(2, 3, 16, 16)
    filtered = kornia.filters.gaussian_blur2d(images, 3, (1.0, 1.0)), kornia.filters.median_blur(images, 3)
    colours = kornia.color.rgb_to_lab(images), kornia.color.rgb_to_hsv(images)
    return filtered, colours, kornia.filters.sobel(images), kornia.morphology.dilation(images, torch.ones(3, 3))


def warping():
    corners = torch.tensor([[[0.0, 0], [15, 0], [15, 15], [0, 15]]])
    moved = (corners + torch.rand(1, 4, 2)).requires_grad_()
    homography = kornia.geometry.get_perspective_transform(corners, moved)
    warped = kornia.geometry.warp_perspective(torch.rand(1, 3, 16, 16), homography, (12, 12))
    kornia.losses.ssim_loss(warped, torch.rand(1, 3, 12, 12), 5).backward()
    return warped, moved.grad


def augmentation():
    steps = kornia.augmentation
    chain = steps.AugmentationSequential(
        steps.RandomAffine(20, p=1), steps.ColorJiggle(0.1, 0.1), steps.RandomCrop((8, 8))
    )
    return chain(torch.rand(2, 3, 16, 16))
