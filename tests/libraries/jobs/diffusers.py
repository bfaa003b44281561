import tempfile

import diffusers
import torch

SIZES = {"sample_size": 8, "block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}


def _unet():
    blocks = {"down_block_types": ("DownBlock2D", "AttnDownBlock2D"), "up_block_types": ("AttnUpBlock2D", "UpBlock2D")}
    return diffusers.UNet2DModel(**SIZES, **blocks)


def pipeline():
    with tempfile.TemporaryDirectory() as folder:
        diffusers.DDIMPipeline(_unet(), diffusers.DDIMScheduler()).save_pretrained(folder)
        loaded = diffusers.DDIMPipeline.from_pretrained(folder)
    return loaded(generator=torch.Generator().manual_seed(1), num_inference_steps=2, output_type="np").images


def training_step():
    unet, noise, steps = _unet(), torch.randn(2, 3, 8, 8), torch.randint(1000, (2,))
    noisy = diffusers.DDPMScheduler().add_noise(torch.rand(2, 3, 8, 8), noise, steps)
    loss = torch.nn.functional.mse_loss(unet(noisy, steps).sample, noise)
    loss.backward()
    return loss, unet.conv_in.weight.grad


@torch.no_grad()
def latent_diffusion():
    blocks = {
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
    }
    unet = diffusers.UNet2DConditionModel(**SIZES, **blocks, cross_attention_dim=8, attention_head_dim=2)
    autoencoder = diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4)
    latents, text = autoencoder.encode(torch.rand(1, 3, 8, 8)).latent_dist.sample(), torch.randn(1, 3, 8)
    scheduler = diffusers.DPMSolverMultistepScheduler()
    scheduler.set_timesteps(3)
    for step in scheduler.timesteps:
        latents = scheduler.step(unet(latents, step, text).sample, step, latents).prev_sample
    return autoencoder.decode(latents).sample
