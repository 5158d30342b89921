"""The shipped bundle, and damaged ones."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from geoexplorer_ros.inference.bundle import SHIPPED

CHECKPOINTS = Path(__file__).parents[1] / "checkpoints"


def edit(**changes):
    def apply(folder):
        manifest = json.loads((folder / "manifest.json").read_text()) | changes
        (folder / "manifest.json").write_text(json.dumps(manifest))

    return apply


def truncate(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-9])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "No such file"),
        (lambda folder: (folder / "policy.onnx").unlink(), "policy.onnx"),
        (truncate("encoder.onnx"), "checksum"),
        (truncate("manifest.json"), "damaged"),
        (edit(format_version=2), "format version 2"),
        (edit(graphs={}), "lacks the entry 'encoder'"),
        (edit(stop={"early": 7, "final": 0.5, "support_nats": 5}), "not a rule"),
        (edit(cache_shape=[1, 2, 3]), "does not describe its graphs"),
    ],
)
def test_a_damaged_bundle_gives_one_line(cli, tmp_path, damage, cause):
    damage(shutil.copytree(SHIPPED, tmp_path / "bundle"))
    status, _, error = cli("search", "--bundle", tmp_path / "bundle")
    assert status == 1 and error.count("\n") == 1 and cause in error and "; " in error


def test_the_shipped_bundle_is_quantised_and_made_from_the_shipped_checkpoints():
    manifest = json.loads((SHIPPED / "manifest.json").read_text())
    assert b"QuantizeLinear" in (SHIPPED / "encoder.onnx").read_bytes()
    assert b"MatMulInteger" in (SHIPPED / "policy.onnx").read_bytes()
    for stage in ("perception", "dm", "ce"):
        checksum = hashlib.sha256((CHECKPOINTS / f"{stage}.safetensors").read_bytes()).hexdigest()
        assert manifest["provenance"]["checkpoints"][stage]["sha256"] == checksum
    assert sum(f.stat().st_size for f in [*SHIPPED.iterdir(), *CHECKPOINTS.iterdir()]) <= 25e6
