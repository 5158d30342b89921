"""The published transformer: a Falcon from transformers, trained from scratch, with no cache."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import FalconConfig, FalconModel

from geoexplorer_training.config import PolicyModel


class Falcon(nn.Module):
    """Its "cache" is the tokens so far. Past `window` of them, the goal and the latest are kept."""

    def __init__(self, config: PolicyModel) -> None:
        super().__init__()
        self.model = FalconModel(
            FalconConfig(
                vocab_size=1,
                bos_token_id=0,
                eos_token_id=0,
                hidden_size=config.width,
                num_hidden_layers=config.layers,
                num_attention_heads=config.heads,
            )
        )
        self.model.word_embeddings.requires_grad_(False)
        self.cache_shape = (config.window, config.width + 1)  # a token, then a one if it exists

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(inputs_embeds=tokens, use_cache=False).last_hidden_state

    def step(self, tokens: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        window, new = cache.shape[1], tokens.shape[1]
        shifted = F.pad(torch.cat([cache[:, :1], cache[:, 1 + new :]], 1), (0, 0, 0, new))
        cache = torch.where(cache[:, -1:, -1:] > 0, shifted, cache)
        index = torch.arange(window, device=cache.device)
        slots = (
            cache[..., -1:].sum(1, keepdim=True) + index[:new, None] == index
        )  # [n, new, window]
        cache = cache + slots.float().transpose(1, 2) @ F.pad(tokens, (0, 1), value=1.0)
        return slots.float() @ self(cache[..., :-1]), cache
