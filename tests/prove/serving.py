import json
import shutil
from pathlib import Path

from harness import ROOT, VLLM, VLLM_PYTHON, run_json

TUNED = ROOT / "configs" / "tuned" / "h100" / "qwen3-8b-tp1"


class StandIn:
    """A stand-in vLLM, a small model with Qwen3-8B's shapes, and a release for it."""

    def __init__(self, folder, database):
        self.site, self.model, self.logs = folder / "site", folder / "qwen", folder / "logs"
        self.events_path, self.database = folder / "events", database
        self.package = self.site / "vllm"
        self.dense = self.package / "model_executor/layers/quantization/utils/configs"
        shutil.copytree(Path(__file__).parent / "stand_in", self.site)
        self.dense.mkdir()
        (self.package / "model_executor/layers/fused_moe/configs").mkdir(parents=True)
        (self.package / "_version.py").write_text("__version__ = version = '0.35.0'\n")
        config = json.loads((ROOT / "configs" / "models" / "qwen3-8b-fp8.json").read_text())
        config |= {"architectures": ["Qwen3ForCausalLM"], "vocab_size": 1000}
        self.model.mkdir()
        (self.model / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
        self.events_path.touch()
        self.where = ["--db", database]
        self.target = ["--model", self.model, "--vllm", self.package, "--python", VLLM_PYTHON]
        self.release = run_json("import", TUNED, *self.where)["devices"][0]["release"]

    def variables(self, **script):
        return {
            "TUNEFLEET_SIMULATED_CARDS": 1,
            "STAND_IN": json.dumps({arm.replace("_", "-"): does for arm, does in script.items()}),
            "STAND_IN_EVENTS": self.events_path,
            "STAND_IN_LOGS": ROOT / "tests" / "data" / "serving",
            "REAL_VLLM": VLLM / "vllm",
        }

    def flags(self, sharing="together", users=1):
        short = ["--users", users, "--input-tokens", 6, "--output-tokens", 4, "--sharing", sharing]
        return [*self.target, "--log-dir", self.logs, *short]

    def command(self, *flags, **load):
        return ["prove", *self.where, *self.flags(**load), *flags]

    def events(self, kind, arm=None):
        events = map(json.loads, self.events_path.read_text().split("\n")[:-1])
        return [each for each in events if each["event"] == kind and arm in (None, each["arm"])]

    def survivors(self):
        def runs(pid):
            try:
                return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
            except OSError:
                return False

        return [pid for start in self.events("start") for pid in start["pids"] if runs(pid)]
