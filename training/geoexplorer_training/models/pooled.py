"""The published perception: a frozen image tower's pooled vector for each tile."""

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.search.evidence import CONTEXT, OVERLAPS
from geoexplorer_training.config import PretrainedEncoder


class PooledEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, config: PretrainedEncoder) -> None:
        super().__init__()
        self.tower = _load_tower(config.name).requires_grad_(False)
        self.projected = hasattr(self.tower, "visual_projection")
        self.tile_px: int = self.tower.config.image_size
        self.vector_size: int = getattr(
            self.tower.config, "projection_dim" if self.projected else "hidden_size"
        )
        self.register_buffer("mean", torch.tensor(config.mean), persistent=False)
        self.register_buffer("std", torch.tensor(config.std), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        pixels = ((pictures[..., :3] / 255 - self.mean) / self.std).permute(0, 3, 1, 2)
        output = self.tower(pixel_values=pixels)
        vector = output.image_embeds if self.projected else output.pooler_output
        return F.normalize(vector.float(), dim=1) * self.vector_size**0.5


class CosineEvidence(nn.Module):
    """Whether a tile is the goal, by cosine distance, and nothing about other cells.

    The published policy never reads the belief. This gives it the stop decision that it lacks.
    """

    def __init__(self) -> None:
        super().__init__()
        self.line = nn.Parameter(torch.tensor([-3.0, -10.0]))

    def forward(self, goals: Tensor, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distance = (goals[:, :, None] - tiles[:, None]).square().mean(-1)[..., None, None] / 2
        match = self.line[0] * (distance + 1e-4).log() + self.line[1]
        aligned = F.pad(match, [CONTEXT // 2] * 4)
        return aligned, torch.zeros_like(aligned), F.pad(match, [OVERLAPS // 2] * 4)


def _load_tower(name: str) -> transformers.PreTrainedModel:
    try:
        family = transformers.AutoConfig.from_pretrained(name).model_type
        if family.startswith("clip"):
            return transformers.CLIPVisionModelWithProjection.from_pretrained(name).eval()
        if family.startswith("siglip"):
            return transformers.SiglipVisionModel.from_pretrained(name).eval()
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot load {name} ({cause}); give a hub name or a folder") from None
    raise InputError(f"{name} is a {family} model; give one of the CLIP or SigLIP class")
