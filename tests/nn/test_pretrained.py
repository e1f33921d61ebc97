"""Loading of pretrained encoders from a directory, and from a mock Hub on the loopback address."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dptools.errors import UserError
from dptools.nn.pretrained import load_encoder

pytestmark = pytest.mark.integration
COMMIT = "c0" * 20
# Runs the command in its arguments, then loads encoders in the same process to save start-up time.
LOAD_SCRIPT = """
import contextlib, os, sys
from dptools.cli.main import main
from dptools.nn.pretrained import load_encoder
with contextlib.suppress(SystemExit):
    main()
for name in "hub/single", "mock/single", "mock/sharded":
    tokenizer, model = load_encoder(name)
    print(tokenizer.tokenize("天气"), sum(weight.sum().item() for weight in model.parameters()))
# The exit handler of main() would otherwise exit with the status of the rejected command.
sys.stdout.flush()
os._exit(0)
"""


@pytest.fixture
def mock_hub(tmp_path):
    """Serve each directory tmp_path/hub/NAME as the model mock/NAME. Yield the URL and requests."""
    requests = []

    class HubHandler(BaseHTTPRequestHandler):
        def parse_request(self):
            is_valid = super().parse_request()
            requests.append((self.command, self.path))
            return is_valid

        def do_GET(self):
            body = None
            match self.path.partition("?")[0].split("/")[1:]:
                case ["mock", name, "resolve", _, filename]:
                    path = tmp_path / "hub" / name / filename
                    body = path.read_bytes() if path.is_file() else None
                case ["api", "models", "mock", name] | [
                    "api",
                    "models",
                    "mock",
                    name,
                    "revision",
                    _,
                ]:
                    body = json.dumps({"id": f"mock/{name}", "sha": COMMIT}).encode()
                case ["api", "models", "mock", _, "tree", _]:
                    body = b"[]"
            self.send_response(404 if body is None else 200)
            if body is None:
                self.send_header("X-Error-Code", "EntryNotFound")
            body = body or b""
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_load_encoder_only_downloads_from_hub_and_requires_safetensors(
    write_encoder, mock_hub, run, write, tmp_path
):
    single, sharded, pickled = (
        tmp_path / "hub" / name for name in ("single", "sharded", "pickled")
    )
    write_encoder(single, "天气")
    write_encoder(sharded, "天气", max_shard_size="20KB")
    write_encoder(pickled, "天气")
    assert len(list(sharded.glob("*.safetensors"))) > 1
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    endpoint, requests = mock_hub
    # The conversion service has a fixed URL, so the mock is also the proxy for every other host.
    env = {"HF_ENDPOINT": endpoint, "HF_HOME": tmp_path / "cache", "HF_HUB_OFFLINE": 0}
    for name, value in (
        ("http_proxy", endpoint),
        ("https_proxy", endpoint),
        ("no_proxy", "127.0.0.1"),
    ):
        env |= {name: value, name.upper(): value}
    env |= {"HF_HUB_CACHE": tmp_path / "cache/hub", "DISABLE_SAFETENSORS_CONVERSION": 0}
    text_path = write("marked", "<它> 天气")
    arguments = [
        "train",
        text_path,
        "--dev",
        text_path,
        "--detector",
        "mock/pickled",
        "-o",
        "model",
    ]
    result = run(sys.executable, "-c", LOAD_SCRIPT, "detect", *arguments, env=env, cwd=tmp_path)
    assert "mock/pickled has no safetensors weights" in result.stderr
    outputs = result.stdout.splitlines()
    assert outputs[0].startswith("['天', '气']") and outputs == [outputs[0]] * 3
    assert {method for method, _ in requests} == {"HEAD", "GET"}
    assert {path for _, path in requests if "pickled" in path} == {
        "/mock/pickled/resolve/main/config.json",
        f"/mock/pickled/resolve/{COMMIT}/model.safetensors",
        f"/mock/pickled/resolve/{COMMIT}/model.safetensors.index.json",
    }
    assert all("/mock/" in path and "discussions" not in path for _, path in requests), requests


@pytest.mark.parametrize(
    ("filename", "message"),
    [
        ("vocab.txt", "no tokenizer vocabulary"),
        ("model.safetensors", "no safetensors weights"),
        ("config.json", "no config.json"),
    ],
)
def test_load_encoder_rejects_directory_with_missing_file(
    write_encoder, tmp_path, filename, message
):
    write_encoder(tmp_path, "天气")
    (tmp_path / filename).unlink()
    with pytest.raises(UserError, match=message):
        load_encoder(str(tmp_path))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"num_hidden_layers": 2}, r"16 tensors, such as encoder\.layer\.1"),
        ({"intermediate_size": 8}, r"3 tensors, such as encoder\.layer\.0"),
        ({"vocab_size": 6}, "6 embeddings, but its tokenizer has 7 tokens"),
    ],
)
def test_load_encoder_rejects_config_of_another_model(write_encoder, tmp_path, overrides, message):
    write_encoder(tmp_path, "天气")
    config_path = tmp_path / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_bytes()) | overrides))
    with pytest.raises(UserError, match=message):
        load_encoder(str(tmp_path))


def test_load_encoder_accepts_masked_language_model_without_pooler(write_encoder, tmp_path):
    write_encoder(tmp_path, "天气", model_class="BertForMaskedLM")
    tokenizer, _ = load_encoder(str(tmp_path))
    assert tokenizer.tokenize("天气") == ["天", "气"]
