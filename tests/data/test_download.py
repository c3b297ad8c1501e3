"""Downloads, from a server on this machine."""

import hashlib
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.generated import write_idx_set

from cstar_experiments.cli import data as command
from cstar_experiments.data.labelled import sources
from cstar_experiments.data.labelled.idx import FILES
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import load_labelled
from cstar_experiments.data.labelled.sources import OFFICIAL
from cstar_experiments.errors import InputError


def served(folder, port):
    """TFDS's own entries for MNIST, with the addresses and checksums of the files in `folder`."""
    files = {}
    for info in sources.official_files("mnist").values():
        content = (folder / info.filename).read_bytes()
        files[f"http://127.0.0.1:{port}/{info.filename}"] = replace(
            info, size=type(info.size)(len(content)), checksum=hashlib.sha256(content).hexdigest()
        )
    return files


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "site" / "mnist"
    write_idx_set(folder, train=40, test=20)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        files = served(folder, server.server_port)
        monkeypatch.setattr(sources, "official_files", lambda name: files)
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", OFFICIAL)
def test_tfds_knows_each_sets_files_and_checksums(name):
    files = sources.official_files(name).values()
    assert sorted(info.filename for info in files) == sorted(f"{file}.gz" for file in FILES)
    assert all(len(info.checksum) == 64 for info in files)


def test_a_missing_set_is_fetched_once(site, tmp_path, capsys):
    command.main(["mnist", "--data-dir", str(tmp_path / "data")])
    assert "40 training and 20 test images" in capsys.readouterr().out
    expected = load_labelled(LabelledDataset(name="mnist"), site.parent).fingerprint
    for path in site.iterdir():
        path.unlink()
    assert load_labelled(LabelledDataset(name="mnist"), tmp_path / "data").fingerprint == expected


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b"other"), lambda p: p.unlink()])
def test_a_wrong_or_absent_file_leaves_nothing(site, tmp_path, harm):
    harm(site / f"{FILES[2]}.gz")
    with pytest.raises(InputError, match=r"(?s)Put these files into .*t10k-images"):
        load_labelled(LabelledDataset(name="mnist"), tmp_path / "data")
    assert not list((tmp_path / "data").rglob("*ubyte*"))


def test_a_silent_host_is_given_up(site, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match="Put"):
        sources.download(served(site, silent.getsockname()[1]), tmp_path / "data" / "mnist")
