import json
import random
import tarfile
from pathlib import Path

import pytest

from tests.support.images import (
    Hardlink,
    Symlink,
    compress,
    layer_files,
    opened,
    tar_of,
    whole_view,
    write_image,
)
from tests.support.tools import write
from trtcheck.errors import TrtcheckError
from trtcheck.images.layouts import recognise_archive

NOISE = {"a": random.Random(0).randbytes(5000)}
COMPRESSIONS = ["gzip", "zstd", "none"]


def refusal(address):
    with pytest.raises(TrtcheckError) as raised:
        whole_view(address)
    assert address in str(raised.value)
    return str(raised.value)


def header(name, size=0, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def with_changed_layer(change, compression="gzip"):
    address = write_image("image", [NOISE], compression=compression)
    whole_view(address)  # an earlier run must not hide the change
    (path,) = layer_files("image")
    path.write_bytes(change(path.read_bytes()))
    return address


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("length", [0, 512, -1])
def test_a_cut_layer(compression, length):
    assert "cut short" in refusal(with_changed_layer(lambda blob: blob[:length], compression))


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_an_altered_layer(compression):
    assert "altered" in refusal(with_changed_layer(lambda blob: blob[:2000] + b"else" + blob[2004:], compression))


def test_a_lengthened_layer():
    assert "longer than" in refusal(with_changed_layer(lambda blob: blob + b"\0"))


def test_a_layer_that_is_not_the_one_in_the_config():
    address = write_image("image", [NOISE], compression=lambda _: compress(tar_of({"b": "b"}), "gzip"))
    assert "digest in the config" in refusal(address)


def test_a_missing_layer():
    address = write_image("image", [NOISE])
    whole_view(address)
    layer_files("image")[0].unlink()
    assert "is missing" in refusal(address)


@pytest.mark.parametrize("word", [b"rootfs", b"schemaVersion"])
def test_an_altered_document(word):
    address = write_image("image", [NOISE])
    (path,) = [path for path in Path("image/blobs/sha256").iterdir() if word in path.read_bytes()]
    path.write_bytes(path.read_bytes() + b" ")
    assert "does not match its digest" in refusal(address)


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (" " * 5_000_000, "larger than the limit"),
        ('{"manifests": 1}', "not a list"),
        ('{"manifests": []}', "lists no image"),
        (json.dumps({"manifests": [{"digest": "sha256:../../a"}]}), "not a SHA-256 digest"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_index(index, cause):
    write({"image/index.json": index})
    assert cause in refusal("oci:image")


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ({"../a": "a"}, "'..'"),
        ({"a/../../b": "a"}, "'..'"),
        ({"a": Hardlink("../b")}, "'..'"),
        ({"a": Hardlink("b")}, "hard link"),
        ({"a": Symlink("a"), "a/b": "b"}, "loop of links"),
        ({"a" * 5000: ""}, "longer than the limit"),
        ({f"{number}/{'a/' * 2000}b": "" for number in range(200)}, "pass the limit"),
        (header("bomb", 10**12), "decompression bomb"),
        (header("pax", 10**9, tarfile.XHDTYPE), "extended tar header has 1,000,000,000 bytes"),
        (header("pax", 0, tarfile.XHDTYPE) * 100, "extended headers"),
        (header("a", 2000) + b"short", "cut short"),
        (header("a") + b"1" * 512, "damaged"),
        (header("a") + bytes(512) + header("b"), "blank"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_layer(layer, cause):
    assert cause in refusal(write_image("image", [layer]))


def test_a_bomb_after_the_last_member():
    megabyte = compress(bytes(2**20), "zstd")
    address = write_image("image", [NOISE], compression=lambda tar: compress(tar, "zstd") + megabyte * 10_000)
    assert "decompression bomb" in refusal(address)


def test_a_million_entries():
    thousand = compress(header("a") * 1000, "gzip")
    assert "limit of 400,000" in refusal(write_image("image", [{}], compression=lambda _: thousand * 1000))


def test_the_limit_on_entries_is_for_all_layers_together(monkeypatch):
    monkeypatch.setattr("trtcheck.images.image.MAX_ENTRIES", 3)
    assert "limit of 3" in refusal(write_image("image", [{"a": "", "b": ""}, {"c": "", "d": ""}]))


def test_too_many_layers():
    assert "257 layers" in refusal(write_image("image", [{}] * 257))


@pytest.mark.parametrize("form", ["oci-archive", "docker-archive"])
def test_a_cut_archive_is_still_an_image(form):
    write_image("a.tar", [NOISE], form=form)
    Path("a.tar").write_bytes(Path("a.tar").read_bytes()[:4000])
    assert "cut short" in refusal(str(recognise_archive("a.tar")))


def test_a_compressed_archive():
    address = write_image("a.tar", [NOISE], form="docker-archive")
    Path("a.tar").write_bytes(compress(Path("a.tar").read_bytes(), "gzip"))
    assert "Decompress it" in refusal(address)


@pytest.mark.parametrize("form", ["oci", "oci-archive", "docker-archive"])
def test_no_such_image(form):
    with pytest.raises(TrtcheckError, match=r"No such file|File not found|cannot find"):
        opened(f"{form}:absent")
