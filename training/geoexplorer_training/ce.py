"""Stage three, CE: curiosity-driven exploration.

The transformer is frozen. PPO trains the actor and the critic on its hidden states, with the
extrinsic reward plus beta times curiosity: the transformer's error in predicting the next tile.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import Categorical

from geoexplorer_training.config import CeConfig, Recipe
from geoexplorer_training.datasets.features import Features
from geoexplorer_training.engine import Run, Stage
from geoexplorer_training.environment import Searches
from geoexplorer_training.models.policy import Policy


class Rollout(NamedTuple):
    """[steps, n, ...]"""

    hidden: Tensor
    legal: Tensor  # all false once the search has ended
    moves: Tensor
    reached: Tensor
    progressed: Tensor
    curiosity: Tensor  # about the tile that the move led to


def train_ce(run: Run[Recipe], policy: Policy, caches: Sequence[Features]) -> None:
    config = run.recipe.ce
    policy.requires_grad_(False)
    policy.actor.requires_grad_(True)
    policy.critic.requires_grad_(True)
    stage = Stage(run, "ce", policy, config)
    for _, rng in stage.steps():
        rollouts = [
            roll_out(policy, Searches(cache, task, rng), greedy=False)
            for cache, task in zip(caches, run.recipe.tasks, strict=True)
            for _ in range(config.batches)
        ]
        with torch.no_grad():
            samples = [_samples(policy, rollout, config) for rollout in rollouts]
            hidden, legal, moves, advantages, returns = map(torch.cat, zip(*samples, strict=True))
            old_log_probs = _moves(policy, hidden, legal).log_prob(moves)
            explained_variance = 1 - advantages.var() / (returns.var() + 1e-8)
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        for _ in range(config.epochs):
            distribution = _moves(policy, hidden, legal)
            log_ratio = distribution.log_prob(moves) - old_log_probs
            ratio = log_ratio.exp()
            clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
            actor_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
            value_loss = F.mse_loss(policy.critic(hidden)[:, 0], returns)
            entropy = distribution.entropy().mean()
            stage.optimise(
                actor_loss + config.value_weight * value_loss - config.entropy_bonus * entropy
            )
        stage.log(
            success=torch.cat([rollout.reached.sum(0) for rollout in rollouts]).mean(),
            entropy=entropy,
            kl=(ratio - 1 - log_ratio).mean(),
            clip_fraction=(ratio != clipped).float().mean(),
            explained_variance=explained_variance,
        )


@torch.no_grad()
def roll_out(policy: Policy, searches: Searches, greedy: bool) -> Rollout:
    device, n, steps = policy.move.weight.device, len(searches.active), searches.budget

    def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=device)

    rollout = Rollout(
        zeros(steps, n, policy.config.width),
        zeros(steps, n, 4, dtype=torch.bool),
        zeros(steps, n, dtype=torch.int64),
        *zeros(3, steps, n),
    )
    goals = torch.from_numpy(searches.goal_vectors).to(device)
    cache, last_move = zeros(n, *policy.transformer.cache_shape), zeros(n, 4)
    for step in range(steps):
        if not len(active := searches.active):
            break
        tiles, observation, legal = (
            torch.from_numpy(x).to(device)
            for x in (
                searches.tile_vectors()[active],
                searches.situation().observation(),
                searches.legal_moves(),
            )
        )
        hidden, curiosity, cache = policy.step(goals[active], last_move, tiles, observation, cache)
        distribution = _moves(policy, hidden, legal)
        moves = distribution.logits.argmax(1) if greedy else distribution.sample()
        outcome = searches.move(moves.cpu().numpy())
        reached, progressed = (torch.from_numpy(x).to(hidden) for x in outcome)
        for field, values in zip(
            rollout, (hidden, legal, moves, reached, progressed), strict=False
        ):
            field[step, active] = values
        if step:
            rollout.curiosity[step - 1, active] = curiosity
        cache, last_move = cache[reached == 0], F.one_hot(moves[reached == 0], 4).float()
    return rollout


def _samples(policy: Policy, rollout: Rollout, config: CeConfig) -> tuple[Tensor, ...]:
    """The steps taken, with their advantages (GAE) and returns.

    The moves left are part of the task, so the end of the budget is terminal like the goal.
    """
    valid = rollout.legal.any(2)
    rewards = torch.where(
        rollout.reached > 0,
        config.goal_reward,
        config.progress_reward * (2 * rollout.progressed - 1),
    )
    curious = F.pad(valid[1:], (0, 0, 0, 1))  # a search's last move has no next state
    if curious.sum() > 1:
        errors = rollout.curiosity[curious]
        rewards[curious] += config.beta * torch.tanh(
            (errors - errors.mean()) / (errors.std() + 1e-8)
        )

    values = F.pad(policy.critic(rollout.hidden)[..., 0] * valid, (0, 0, 0, 1))
    advantages = (rewards + config.gamma * values[1:] - values[:-1]) * valid
    for step in reversed(range(len(valid) - 1)):
        advantages[step] += config.gamma * config.gae_lambda * advantages[step + 1]
    parts = rollout.hidden, rollout.legal, rollout.moves, advantages, advantages + values[:-1]
    return tuple(part[valid] for part in parts)


def _moves(policy: Policy, hidden: Tensor, legal: Tensor) -> Categorical:
    return Categorical(logits=policy.scores(hidden).masked_fill(~legal, -1e4), validate_args=False)
