import json

import pytest
from cluster import Cluster
from harness import mock_script, run, wait_until
from models.samples import built_in, save

SMALL = {"hidden_size": 256, "intermediate_size": 256, "head_dim": 16}


class Rack(Cluster):
    """Hosts with one simulated card each, which can be upgraded."""

    def __init__(self, folder, database):
        super().__init__(folder, database)
        self.hosts = {}
        small = save(built_in("qwen3-8b-fp8", **SMALL), folder / "tiny/config.json")
        self.model = ["--model", small.parent, "--batch-sizes", "1,16"]
        self.start_coordinator().wait_for("listening on")

    def boot(self, host, driver="1", **script):
        if host in self.hosts:
            self.operate("drain", host)
            assert self.hosts[host].wait(120) == 0
        env = {**mock_script(**script), "TUNEFLEET_SIMULATED_DRIVER": driver}
        self.hosts[host] = self.start_worker(host, env=env | {"TUNEFLEET_SIMULATED_CARDS": 1})
        wait_until(lambda: self.cards().get(host, {}).get("driver") == driver)
        wait_until(lambda: self.cards()[host]["state"] in ("ready", "drained"))

    def cards(self):
        return {each["host"]: each["cards"][0] for each in self.operate("workers")}

    def run(self, *words, status=0):
        key = ["--coordinator", self.endpoint, "--key", self.keys / "operator.key"]
        return run(*words, *key, status=status)

    def recheck(self, *flags, status=0):
        """The verdicts other than "same" by driver, and the whole answer."""
        answer = json.loads(
            self.run("recheck", "--budget", 4, "--json", *flags, status=status).stdout
        )
        worse = {
            each["progress"]["environment"]["stack"]["driver"]: sorted(
                (cell["batch"], cell["verdict"])
                for cell in each["progress"]["recheck"]
                if cell["verdict"] != "same"
            )
            for each in answer["environments"]
        }
        return worse, answer

    def tune(self, *flags):
        return self.operate("tune", *self.model, "--budget", 12, *flags)["release"]

    def exported(self, release):
        out = self.folder / f"export{len(list(self.folder.glob('export*')))}"
        self.run("export", "--release", release, "--out", out, "--partial")
        return {path.name: path.read_bytes() for path in out.glob("*=*.json")}


@pytest.fixture
def rack(scratch, database):
    with Rack(scratch, database) as made:
        yield made
