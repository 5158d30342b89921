"""A bundle: a folder of ONNX graphs, and the manifest that describes and checksums them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geoexplorer_ros.errors import BundleError
from geoexplorer_ros.inference.networks import GRAPHS
from geoexplorer_ros.search.verifier import StopRule

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SHIPPED = Path(__file__).parents[1] / "bundle"
REMEDY = "copy the whole bundle again, or remake it with `geoexplorer export`"


@dataclass(frozen=True)
class Bundle:
    """Graph `name` is always the file `name`.onnx, so a manifest cannot point anywhere else."""

    folder: Path
    tile_px: int
    cache_shape: tuple[int, ...]
    rule: StopRule
    checksums: dict[str, str]

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        path = folder / MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format_version"] != FORMAT_VERSION:
                raise BundleError(
                    f"{path} has format version {manifest['format_version']!r}, and this release "
                    f"reads {FORMAT_VERSION}; upgrade geoexplorer_ros"
                )
            return cls(
                folder,
                _count(manifest["preprocessing"]["tile_px"]),
                tuple(_count(size) for size in manifest["cache_shape"]),
                _stop_rule(manifest["stop"]),
                {graph: str(manifest["graphs"][graph]["sha256"]) for graph in GRAPHS},
            )
        except OSError as error:
            raise BundleError(
                f"cannot read the bundle's {path} ({error.strerror}); give the folder that "
                "`geoexplorer export` wrote, or none for the shipped bundle"
            ) from None
        except KeyError as error:
            raise BundleError(f"{path} lacks the entry {error}; {REMEDY}") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise BundleError(f"{path} is damaged ({error}); {REMEDY}") from None

    def read(self, graph: str) -> bytes:
        path = self.folder / f"{graph}.onnx"
        try:
            content = path.read_bytes()
        except OSError as error:
            raise BundleError(f"cannot read {path} ({error.strerror}); {REMEDY}") from None
        if hashlib.sha256(content).hexdigest() != self.checksums[graph]:
            raise BundleError(f"{path} is damaged: its checksum is not the manifest's; {REMEDY}")
        return content


def _count(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"{value!r} is not a size")
    return value


def _stop_rule(entry: Any) -> StopRule:
    rule = StopRule(*(float(entry[key]) for key in ("early", "final", "support_nats")))
    if not (0 < rule.final <= rule.early < 1 and rule.support_nats >= 0):
        raise ValueError(f"{entry} is not a rule for stopping")
    return rule
