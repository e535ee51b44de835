import hashlib
import json
import shutil

import pytest
from harness import ROOT, VLLM, VLLM_PYTHON
from triton_runner import Runner, cell

CHOICE = {name: ROOT / "kernels" / f"vllm-{name}-choice" for name in ("fp8", "int8")}


class Card:
    """Real vLLM on a stand-in card, with a plugin on its Python path whose tables tests write."""

    def __init__(self, folder, platform):
        self.package = folder / "site/tunefleet_plugin"
        shutil.copytree(ROOT / "engine/vllm/plugin/tunefleet_plugin", self.package)
        metadata = folder / "site/tunefleet_plugin-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: tunefleet-plugin\nVersion: 1\n")
        entry_point = "[vllm.general_plugins]\ntunefleet = tunefleet_plugin:register\n"
        (metadata / "entry_points.txt").write_text(entry_point)
        env = {"STAND_IN": platform, "PYTHONPATH": f"{folder}/site:{VLLM}"}
        main = ROOT / "tests/plugin/card.py"
        self.runner = Runner(VLLM_PYTHON, folder, VLLM, main=main, env=env, plugin=folder / "site")
        self.stock = {quant: self.notes(quant)["stock_kernel"] for quant in CHOICE}
        self.environment = self.notes()["environment"]

    def notes(self, quant="fp8", batch=1, flags=(), N=256, K=256):
        cells = [cell(CHOICE[quant], batch, N=N, K=K)]
        answer = self.runner.card.expect(
            "survey", kernel=CHOICE[quant], cells=cells, serve_flags=flags
        )
        return answer["plans"][0]["notes"]

    def write_table(self, n, k, choices, quant="fp8", **changes):
        """`choices` is keyed by the largest batch size that each serves."""
        problem = cell(CHOICE[quant], 1, N=n, K=k)["problem"]
        entries = [{"from": to // 2 + 1, "to": to, "choice": choices[to]} for to in sorted(choices)]
        table = {"format": 1, "problem": problem, "alignment": 4, "entries": entries}
        table |= {"environment": self.environment, "stock": self.stock[quant], **changes}
        canonical = json.dumps(table, sort_keys=True, separators=(",", ":")).encode()
        table["checksum"] = hashlib.blake2b(canonical, digest_size=16).hexdigest()
        path = self.package / f"choices={quant},N={n},K={k}.json"
        path.write_text(json.dumps(table))
        return path

    def serve(self, layer, sizes, **request):
        return self.runner.card.expect("serve", layer=layer, sizes=sizes, **request)


@pytest.fixture(scope="session")
def cards(tmp_path_factory):
    started = {}

    def card(platform):
        if platform not in started:
            started[platform] = Card(tmp_path_factory.mktemp(platform), platform)
        for path in started[platform].package.glob("choices=*"):
            path.unlink()
        return started[platform]

    yield card
    for each in started.values():
        each.runner.close()


@pytest.fixture
def h100(cards):
    return cards("cuda")


@pytest.fixture
def b70(cards):
    return cards("xpu")
