"""GeoBridge's settings."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from geoexplorer_training.config import RunSettings, Schedule


class BridgeSchedule(Schedule):
    steps: PositiveInt = 400
    learning_rate: PositiveFloat = 1e-3  # for the projections; tuned towers need about 1e-5
    muon: bool = False
    records: PositiveInt = 256  # in a batch


class BridgeRecipe(RunSettings):
    backbone: str = "google/siglip-base-patch16-224"  # a CLIP or SigLIP model's name or folder
    mode: Literal["projections", "full"] = "projections"  # full also tunes a tower for each view
    # The drone encoder is the image tower on pictures of this size. None keeps the backbone's.
    drone_px: PositiveInt | None = None
    rank: PositiveInt = 64  # a projection is the identity plus a change of this rank
    anchor: bool = True  # the three pairs with text are in the loss
    # The weight of holding drone and text vectors to the backbone's own, which know more words.
    distillation: NonNegativeFloat = 30.0
    distilled: PositiveInt = 2000  # drone pictures that the full-size tower is run on for that
    # Which encoder tiles go through for a ground photo. Choose drone only with ground pairs.
    ground_tiles: Literal["drone", "satellite"] = "satellite"
    max_records: PositiveInt | None = None  # of the training split, evenly spaced
    leave_out: tuple[str, ...] = ()  # places or classes that training must not see
    bridge: BridgeSchedule = BridgeSchedule()
