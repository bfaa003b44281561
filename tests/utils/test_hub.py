"""Downloads from a server of the test's own, on this machine."""

import hashlib
import http.server
import io
import threading
import urllib.error
import zipfile

import pytest
import torch

import jtensor
from jtensor import hub


def saved(**options):
    file = io.BytesIO()
    torch.save({"w": torch.arange(3.0)}, file, **options)
    return file.getvalue()


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("weights.pth", content)
    return file.getvalue()


CONTENT = saved()
NAME = f"model-{hashlib.sha256(CONTENT).hexdigest()[:8]}.pth"
FILES = dict.fromkeys((NAME, "model-0123abcd.pth", "cut.pth"), CONTENT)
FILES["old.zip"] = zipped(saved(_use_new_zipfile_serialization=False))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:].partition("?")[0]
        self.server.asked.append(name)
        if name not in FILES:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(FILES[name])))
        self.end_headers()
        self.wfile.write(FILES[name][: 100 if name == "cut.pth" else None])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_weights_are_downloaded_once_to_pytorchs_folder(server, tmp_path, capsys):
    for _ in range(2):
        assert hub.load_state_dict_from_url(f"{server.url}/{NAME}?a=1", check_hash=True)["w"].tolist() == [0, 1, 2]
    assert server.asked == [NAME]
    assert hub.get_dir() == torch.hub.get_dir()
    assert (tmp_path / "hub" / "checkpoints" / NAME).read_bytes() == CONTENT
    assert "100%" in capsys.readouterr().err


def test_a_zipped_checkpoint(server, tmp_path, capsys):
    state = hub.load_state_dict_from_url(f"{server.url}/old.zip", tmp_path / "a", "cpu", False, file_name="b")
    assert state["w"].tolist() == [0, 1, 2]
    assert (tmp_path / "a" / "b").exists() and not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("cut.pth", RuntimeError, "cut off"),
        ("model-0123abcd.pth", RuntimeError, "invalid hash"),
        ("absent.pth", urllib.error.HTTPError, "404"),
    ],
)
def test_a_failed_download_leaves_no_file(server, tmp_path, name, error, words):
    with pytest.raises(error, match=words):
        hub.load_state_dict_from_url(f"{server.url}/{name}", tmp_path, check_hash=True)
    assert not list(tmp_path.iterdir())


def test_entry_points(tmp_path, monkeypatch):
    monkeypatch.setattr(hub._folder, "_chosen", None)
    hub.set_dir(tmp_path)
    folder = tmp_path / "owner_name_main"
    folder.mkdir()
    (folder / "hubconf.py").write_text("import jtensor\ndef ones(n):\n    'Ones.'\n    return jtensor.ones(n)\n")
    assert hub.load(folder, "ones", 2, source="local").equal(jtensor.ones(2))
    assert (hub.list("owner/name"), hub.help("owner/name:main", "ones")) == (["ones"], "Ones.")
    with pytest.raises(NotImplementedError, match="clone owner/other"):
        hub.load("owner/other", "ones")
