import io
import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import ImageFolder
from torchvision.transforms.v2 import functional as F

from augforest import read_dataset
from tests.helpers import REAL_DATA, levels_apart, photo

GREY = np.tile(np.arange(0, 256, 17, dtype=np.uint8), (16, 1))


def encoded(picture, kind="PNG", **options):
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


PNG = encoded(Image.fromarray(GREY))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folders, root="data"):
    """An image in each folder. `a|b/c|d` stands for a/c, a/d, b/c and b/d."""
    for pattern in folders.split():
        paths = [Path(root)]
        for level in pattern.split("/"):
            paths = [path / name for path in paths for name in level.split("|")]
        for path in paths:
            path.mkdir(parents=True, exist_ok=True)
            (path / "0.png").write_bytes(PNG)


def folders_of(images):
    samples = images.samples if images else []
    return " ".join(path.parent.relative_to("data").as_posix() for path, _ in samples)


def decoded(*files):
    """What the data set gives for each file's bytes."""
    write("a|b")
    for number, content in enumerate(files):
        Path(f"data/b/file{number}.png").write_bytes(content)
    train = read_dataset("data").train
    return [train[2 + number][0] for number in range(len(files))]


@pytest.mark.parametrize(
    ("train", "val", "test"),
    [
        ("train_images", None, "test_images"),
        ("Training", "Validation", "Testing"),
        ("seg_train/seg_train", None, "seg_test/seg_test"),
        ("train2017", "val2017", "test2017"),
        ("train", "dev", "eval"),
        ("TrainSet", "validset", "TEST"),
        ("my_test_data/v2/train", "my_test_data/v2/valid", "my_test_data/v2/test_hard"),
        ("train/images", "val/images", "public_test"),
    ],
)
def test_splits_are_found_under_their_usual_names(train, val, test):
    write(" ".join(f"{split}/a|b" for split in (train, val, test) if split))
    data = read_dataset("data")
    assert data.classes == ["a", "b"]
    assert folders_of(data.train) == f"{train}/a {train}/b"
    assert folders_of(data.val) == (f"{val}/a {val}/b" if val else "")
    assert set(data.skipped) == {f"{test}/a/0.png", f"{test}/b/0.png"}


@pytest.mark.parametrize(
    ("folders", "train", "val"),
    [
        ("train|trainers|test_tube", "test_tube train trainers", ""),
        ("train|test_tube", "test_tube train", ""),
        ("test_negative|test_positive", "test_negative test_positive", ""),
        ("valid|invalid", "invalid valid", ""),
        ("train train/more car", "car train train/more", ""),
        ("a/x|y b/z|w", "a/x a/y b/w b/z", ""),
        ("a|b/images", "a/images b/images", ""),
        ("train/a|b/day|night", "train/a/day train/a/night train/b/day train/b/night", ""),
        ("a|b/train|val|test", "a/train b/train", "a/val b/val"),
        ("wrapper/a|b . wrapper", "wrapper/a wrapper/b", ""),
        ("a|b val/a test/a|b", "a b", "val/a"),
        ("train/a|b val/b", "train/a train/b", "val/b"),
        ("train/a|b unlabeled", "train/a train/b", ""),
        ("train/a|b test_hard", "train/a train/b", ""),
        ("train|train_extra|test/a|b copy/train|test/a|b", "train/a train/b", ""),
    ],
)
def test_classes_are_told_from_splits(folders, train, val):
    write(folders)
    data = read_dataset("data")
    assert (folders_of(data.train), folders_of(data.val)) == (train, val)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (".", "not sorted by class"),
        ("a", "one class"),
        ("train|test", "train is named like a split"),
        ("train_images|test_images|plots", "train_images is named like a split"),
        ("test/a|b", "has test/ but no train/"),
        ("val|test/a|b", "has test/, val/ but no train/"),
        ("apprentissage|essai/a|b", "could be classes, or splits with the classes a/, b/"),
        ("train/steam|diesel car", "train could be a class beside car/"),
        ("photos/train|test/a|b plots", "photos could be a class beside plots/"),
        ("a|b|test", "test could be a class beside a/, b/"),
        ("images|masks", "images is not named like a class"),
        ("images|masks/train|val", "images is not named like a class"),
        ("train1|train2|test/a|b", "several train splits"),
        ("train/a|b val/a|c", "c is a class of which train/ has no image"),
    ],
)
def test_a_layout_that_could_give_wrong_labels_is_refused(folders, message):
    write(folders)
    with pytest.raises(ValueError, match=message):
        read_dataset("data")


@pytest.mark.parametrize("val", ["val", "val/images", "val/0|1"])
def test_a_val_folder_that_is_not_sorted_by_class_is_named(val):
    write(f"train/a|b {val}")
    data = read_dataset("data")
    assert data.val is None
    assert "in val/, which is not sorted into the classes of train/" in data.summary


@settings(max_examples=30)
@given(
    st.lists(
        st.lists(st.sampled_from(["train", "val", "test", "a", "b", "c"]), max_size=3),
        min_size=2,
        max_size=8,
    )
)
def test_each_image_of_any_tree_is_read_or_skipped_or_all_are_refused(folders):
    with tempfile.TemporaryDirectory() as root:
        write(" ".join("/".join([".", *names]) for names in ["a", "b", *folders]), root)
        try:
            data = read_dataset(root)
        except ValueError as error:
            message = str(error)
        else:
            samples = [*data.train.samples, *(data.val.samples if data.val else ())]
            accounted = [path for path, _ in samples] + [Path(root, n) for n in data.skipped]
            assert sorted(accounted) == sorted(Path(root).rglob("*.png"))
            assert all(data.classes[label] in path.parts for path, label in samples)
            return
        assert root in message


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and FIFOs")
def test_links_are_followed_once_and_the_rest_is_counted():
    write("a|b .")
    write("more|other|c", "elsewhere")
    links = {"a/more": "elsewhere/more", "c": "elsewhere/c", "a/up": ".", "alias": "data/b"}
    links |= {"a/to_b": "data/b", "b/to_a": "data/a", "a/gone.png": "gone", "loop": "data/loop"}
    links |= {"b/other": "elsewhere/other"}
    for link, target in links.items():
        Path("data", link).symlink_to(Path(target).absolute())
    Path("data/empty").mkdir()
    Path("data/a/notes_A.txt").touch()
    os.mkfifo("data/a/pipe.png")
    data = read_dataset("data")
    assert folders_of(data.train) == "a a/more b b/other c"
    assert data.classes == ["a", "b", "c"]
    assert data.skipped["alias/0.png"] == data.skipped["a/up"] == "linked a second time"
    assert (
        data.skipped.items()
        >= {
            "0.png": "outside the class folders",
            "a/gone.png": "broken link",
            "loop": "broken link",
            "empty": "empty folder",
            "a/notes_A.txt": "not an image format",
            "a/pipe.png": "not an image format",
        }.items()
    )
    assert "1 (empty folder)" in data.summary


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_links_between_folders_do_not_multiply_the_work():
    write("a|b")
    write("|".join(map(str, range(21))), "chain")
    Path("data/a/start").symlink_to(Path("chain/0").absolute())
    for number in range(20):
        for name in "xy":
            Path(f"chain/{number}/{name}").symlink_to(f"../{number + 1}")
    data = read_dataset("data")
    assert len(data.train) == 23
    assert len(data.skipped) < 100


def test_files_of_other_kinds_show_the_same_picture():
    write("a|b")
    picture = Image.fromarray(GREY)
    for suffix in ("tga", "pcx", "pnm", "sgi", "jp2", "dib"):
        picture.save(f"data/a/grey.{suffix}")
    Image.fromarray(GREY.astype(np.uint16) * 257).save("data/a/deep.png")
    Image.fromarray(GREY.astype(np.uint16) * 257).save("data/a/deep.pgm")
    Image.fromarray(GREY / np.float32(255)).save("data/a/floats.tif")
    picture.convert("RGBA").save("data/a/opaque.png")
    Image.fromarray(np.dstack([GREY, GREY, GREY, 0 * GREY])).save("data/a/unused_alpha.tga")
    picture.convert("P").save("data/a/palette.gif")
    picture.save("data/a/pages.tif", save_all=True, append_images=[picture.rotate(90)])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save("data/a/turned.png", exif=exif)
    data = pickle.loads(pickle.dumps(read_dataset("data")))
    assert len(data.train) == 16
    for image, _ in data.train:
        torch.testing.assert_close(image, torch.tensor(GREY / 255).float().expand(3, -1, -1))
    assert data.skipped == {"a/pages.tif": "frames after the first"}


def test_formats_that_need_another_program_are_never_opened():
    write("a|b")
    names = {f"a/file.{suffix}" for suffix in ("eps", "pdf", "h5", "wmf", "mpg")}
    for name in names:
        Image.fromarray(GREY).save(Path("data", name), "EPS")
    assert set(read_dataset("data").skipped) == names
    Path("data/a/file.eps").rename("data/a/renamed.png")
    with pytest.raises(ValueError, match=r"renamed\.png is no image"):
        read_dataset("data")


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (120, 255), (255, 0)])
def test_a_drawing_on_a_transparent_ground_is_seen(ink, ground):
    drawn = np.eye(16, dtype=np.uint8)
    soft = Image.fromarray(np.dstack([np.full_like(GREY, ink), GREY]))
    palette = Image.fromarray(drawn)
    palette.putpalette([ink] * 6)
    keyed = Image.fromarray(np.where(drawn, ink, 7).astype(np.uint8))
    images = decoded(
        *(encoded(soft), encoded(soft.convert("RGBA"))),
        *(encoded(palette, transparency=0), encoded(keyed, transparency=7)),
    )
    for image, cover in zip(
        images, [GREY / 255, GREY / 255, drawn * 1.0, drawn * 1.0], strict=True
    ):
        expected = torch.tensor((cover * ink + (1 - cover) * ground) / 255).expand(3, -1, -1)
        assert levels_apart(image, expected).max() <= 1


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_files_share_the_white_level_of_their_data(bits):
    cv2 = pytest.importorskip("cv2")
    white = 2**bits - 1
    rgb = np.random.default_rng(0).integers(0, white, (16, 16, 3)).astype(np.uint16)
    opaque = np.dstack([rgb[..., ::-1], np.full((16, 16), 65535, np.uint16)])
    images = decoded(
        *(encoded(Image.fromarray(grey)) for grey in (rgb[..., 0], rgb[..., 0] // 8)),
        *(cv2.imencode(kind, rgb[..., ::-1])[1].tobytes() for kind in (".png", ".tif")),
        cv2.imencode(".tif", opaque, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].tobytes(),
    )
    for image, values in zip(images, [rgb[..., :1], rgb[..., :1] // 8, rgb, rgb, rgb], strict=True):
        expected = torch.tensor(values / white).float().permute(2, 0, 1).expand(3, -1, -1)
        torch.testing.assert_close(image, expected)


def test_values_of_no_known_range_are_refused():
    with pytest.raises(ValueError, match=r"file0\.png has values from -9 to 246"):
        decoded(encoded(Image.fromarray(GREY.astype(np.int32) - 9), "TIFF"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP", "PPM", "QOI"])
def test_a_file_that_is_cut_short_anywhere_is_named(kind):
    whole = encoded(F.to_pil_image(photo(16, 16)), kind)
    for length in (*range(0, 40, 3), 100, 200, len(whole) * 3 // 4):
        if length < len(whole):
            with pytest.raises(ValueError, match=r"file0\.png"):
                decoded(whole[:length])


@pytest.mark.parametrize("side", [10_000, 20_000])
def test_a_decompression_bomb_is_refused_from_its_header(side):
    with pytest.raises(ValueError, match=r"file0\.png has over [\d,]+ pixels"):
        decoded(f"P5 {side} {side} 255 ".encode())


@pytest.mark.skipif(not (REAL_DATA / "hymenoptera").exists(), reason="needs the real data")
def test_real_photographs_get_the_labels_that_torchvision_gives():
    data = read_dataset(REAL_DATA / "hymenoptera")
    for name, images in (("train", data.train), ("val", data.val)):
        reference = ImageFolder(REAL_DATA / "hymenoptera" / name)
        assert [(str(path), label) for path, label in images.samples] == reference.samples
