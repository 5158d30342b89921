"""Public datasets, as small made-up trees."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from geoexplorer_ros import GeoExplorerError, Grid
from geoexplorer_ros.sim.datasets import find_areas
from geoexplorer_ros.sim.episodes import draw_episodes


def tree(root, *names):
    for level, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (22, 22), (level,) * 3).save(root / name)


def names(*arguments):
    return [area.name for area in find_areas(*arguments)]


def test_a_plain_folder_ignores_stray_files(tmp_path):
    tree(tmp_path, "b.PNG", "deep/a.jpeg", ".thumbnails/c.png", "._b.png")
    (tmp_path / "notes.txt").write_text("")
    assert names(tmp_path) == ["b", "a"]


def test_massachusetts_leaves_out_labels_and_other_splits(tmp_path):
    tree(tmp_path, "tiff/test/1_15.tiff", "tiff/test_labels/1_15.tif", "tiff/train/2_15.tiff")
    assert names(tmp_path) == ["1_15"] and names(tmp_path, "train") == ["2_15"]


def test_airlocs_cut_follows_its_list(tmp_path):
    tree(tmp_path, "image/a.jpg", "image/b.jpg", "image/c.jpg")
    (tmp_path / "list_eval_partition.csv").write_text(
        "\ufeffimage_id,partition\r\na.jpg,0\r\nc.jpg,2\r\n"
    )
    assert names(tmp_path) == ["c"]
    (tmp_path / "image/c.jpg").unlink()
    with pytest.raises(GeoExplorerError, match="lists 1 test pictures, and 0"):
        find_areas(tmp_path)


def test_xbd_pairs_its_dates(tmp_path):
    pair = "fire_01_pre_disaster.png", "fire_01_post_disaster.png"
    tree(
        tmp_path,
        *(f"test/images/{n}" for n in pair),
        "test/targets/fire_01_pre_disaster_target.png",
    )
    for root in (tmp_path, tmp_path / "test", tmp_path / "test/images"):
        (area,) = find_areas(root)
        assert (area.name, area.read_earlier().max(), area.read().max()) == ("fire_01", 0, 1)
    tree(tmp_path, "test/images/fire_02_post_disaster.png")
    with pytest.raises(GeoExplorerError, match="other date"):
        find_areas(tmp_path)


def test_swissview_monuments_shift_the_goal_through_the_grid(tmp_path):
    views = [f"data/SwissViewMonuments/aerial_view/Chillon_{n:02d}.png" for n in range(25)]
    tree(
        tmp_path,
        *views,
        "data/SwissViewMonuments/ground_view/Chillon.jpeg",
        "data/SwissView100/1.png",
    )
    for name in ("SwissView100", "SwissViewMonuments"):
        (tmp_path / f"{name}.json").write_text("[]")
    assert names(tmp_path / "SwissView100.json") == ["1"]
    with pytest.raises(GeoExplorerError, match="two parts"):
        find_areas(tmp_path)
    areas = find_areas(tmp_path / "SwissViewMonuments.json")
    assert areas[7].goal_cell == (1, 2)
    episodes = draw_episodes(areas, "paper", Grid(5, 5), 10, 1, seed=0)
    distances = Counter(np.abs(np.subtract(e.start, e.goal_cell)).sum() for e in episodes)
    assert [15 * distances[d] for d in range(4, 9)] == [375, 360, 300, 180, 60]  # as published


def test_mm_gag_is_the_middle_of_each_complete_place(tmp_path):
    tree(tmp_path, "sat_images_patches/a/stitched_image.jpg", "sat_images_patches/b/sat_0_0.jpg")
    (area,) = find_areas(tmp_path)
    assert area.name == "a" and area.read().shape == (10, 10, 3)


def test_download_asks_the_hub_for_the_dataset_and_reports_failure(cli, tmp_path, monkeypatch):
    hub, calls = pytest.importorskip("huggingface_hub"), []
    monkeypatch.setattr(hub, "dataset_info", lambda name: SimpleNamespace(sha="abc"))
    monkeypatch.setattr(
        hub, "snapshot_download", lambda name, **options: calls.append((name, options))
    )
    assert cli("data", "download", "mm-gag", "--output", tmp_path)[0] == 0
    assert calls == [
        ("MVRL/MM-GAG", {"repo_type": "dataset", "revision": "abc", "local_dir": tmp_path})
    ]
    monkeypatch.setattr(hub, "dataset_info", lambda name: open(tmp_path))  # noqa: PTH123, SIM115
    status, _, error = cli("data", "download", "swissview", "--output", tmp_path)
    assert status == 1 and "cannot download EPFL-ECEO/SwissView" in error
