"""The published design's step, for timing: CLIP ViT-B/32, then a 12 x 1152 Falcon with no cache.

PyTorch, float32, random weights.
"""

import time
from collections.abc import Sequence

import torch
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.preprocessing import resize
from geoexplorer_training.config import PolicyModel
from geoexplorer_training.models.falcon import Falcon

WIDTH = 1152


class PublishedDesign:
    def __init__(self) -> None:
        self._clip = CLIPVisionModelWithProjection(CLIPVisionConfig()).eval()  # the default is B/32
        self._falcon = Falcon(PolicyModel(layers=12, width=WIDTH, heads=12)).eval()
        self._project, self._actor = torch.nn.Linear(512, WIDTH), torch.nn.Linear(WIDTH, 4)
        self._move = torch.nn.Embedding(4, WIDTH)

    @torch.inference_mode()
    def time_steps(self, tiles: Sequence[Picture]) -> list[float]:
        """The seconds that each step of one search over `tiles` takes."""
        tokens, seconds = [torch.zeros(1, WIDTH)], []
        for tile in tiles:
            began = time.perf_counter()
            pixels = torch.from_numpy(resize(tile, 224, 224)).permute(2, 0, 1)[None] / 255
            tokens.append(self._project(self._clip(pixel_values=pixels).image_embeds))
            move = self._actor(self._falcon(torch.stack(tokens, 1))[:, -1]).argmax(1)
            tokens.append(self._move(move))
            seconds.append(time.perf_counter() - began)
        return seconds
