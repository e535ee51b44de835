"""Campaigns written straight into a database, so that tests choose every winner and time."""

import hashlib
import json
import subprocess

import psycopg
from harness import BUILD, ROOT
from psycopg.types.json import Jsonb

B70 = "Intel(R) Arc(TM) Pro B70 Graphics"
B70_BY_ID = "Intel(R) Graphics [0xe223]"
H100 = "NVIDIA H100 80GB HBM3"
MANIFEST = "tunefleet-manifest.json"


def config(tile=16, **more):
    return {
        "BLOCK_SIZE_M": tile,
        "BLOCK_SIZE_N": 128,
        "BLOCK_SIZE_K": 128,
        "GROUP_SIZE_M": 32,
        "num_warps": 4,
        "num_stages": 2,
        **more,
    }


DEFAULT = config(64)


def dense(n=576, k=2048, **more):
    return {"N": n, "K": k, "block_n": 128, "block_k": 128, "dtype": "bfloat16", **more}


def moe(**more):
    zeros = dict.fromkeys(["block_n", "block_k", "group_size", "zero_points", "bias"], 0)
    sizes = {"E": 128, "N": 768, "hidden": 2048, "top_k": 8, "ep": 1}
    return {**sizes, **zeros, "quant": "none", "routing": "uniform", "dtype": "bfloat16", **more}


def dense_name(n=576, k=2048, device=B70):
    spelt = device.replace(" ", "_")
    return f"N={n},K={k},device_name={spelt},dtype=fp8_w8a8,block_shape=[128,128].json"


def moe_name(suffix="", device=B70):
    return f"E=128,N=768,device_name={device.replace(' ', '_')}{suffix}.json"


def vllm_bytes(entries, **file_keys):
    """As vLLM's own scripts write a file."""
    body = {**file_keys, **{str(batch): entries[batch] for batch in sorted(entries)}}
    return (json.dumps(body, indent=4) + "\n").encode()


def contents(folder, pattern="*=*.json"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def cell(problem=None, batch=1, winner=None, uses=(), **decision):
    """Further keywords are columns of `decisions`."""
    figures = {"time_us": 10.0, "default_us": 20.0, "error": 1e-3, "origin": "search", **decision}
    time = figures["time_us"]
    figures = {"low_us": time * 0.99, "high_us": time * 1.01, "specialisation": "16", **figures}
    figures = {"checks": 31, **figures}
    return problem or dense(), batch, winner or config(), list(uses), figures


class Store:
    def __init__(self, uri):
        self.uri = uri
        self.connection = psycopg.connect(uri, autocommit=True)
        self.tasks = 0

    def add(self, table, unique=None, **row):
        """Gives the row's id, also if it was there."""
        values = [
            Jsonb(v) if isinstance(v, dict | list) and k != "samples_us" else v
            for k, v in row.items()
        ]
        first = next(iter(row))
        conflict = f"ON CONFLICT ({unique}) DO UPDATE SET {first} = excluded.{first}"
        return self.connection.execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))}) "
            f"{conflict if unique else ''} RETURNING to_jsonb({table})->'id'",
            values,
        ).fetchone()[0]

    def environment(self, kernel, device, model, simulated, triton, source):
        columns = {
            "kernel": kernel,
            "backend": "xpu" if "Intel" in device else "cuda",
            "device_model": model,
            "device_name": device,
            "source_hash": source,
            "simulated": simulated,
        }
        details = {**columns, "driver": "26.18", "timing": "graph", "toolchain": {"triton": triton}}
        fingerprint = hashlib.sha256(json.dumps(details).encode()).hexdigest()[:32]
        made = self.add(
            "environments", "fingerprint", fingerprint=fingerprint, details=details, **columns
        )
        self.connection.execute("UPDATE environments SET seen_at = now() WHERE id = %s", [made])
        return made

    def decide(self, job, environment, card, kernel, described):
        problem, batch, winner, uses, figures = described
        problem = self.add("problems", "kernel, problem", kernel=kernel, problem=problem)
        place = self.add("cells", "problem_id, batch", problem_id=problem, batch=batch)
        self.add("job_cells", job_id=job, cell_id=place, uses=uses)
        self.tasks += 1
        self.add("tasks", id=self.tasks, job_id=job, card_id=card, final=True, state="done")
        keys = {
            "job_id": job,
            "cell_id": place,
            "environment_id": environment,
            "task_id": self.tasks,
            "config_id": self.add("configs", "config", config=winner),
        }
        default = self.add("configs", "config", config=DEFAULT)
        self.add("decisions", **keys, default_config_id=default, **figures)
        time = figures["time_us"]
        trial = {"ordinal": 0, "batch": batch, "final": True, "status": "ok", "time_us": time}
        self.add("trials", **keys, **trial, samples_us=[time, time])

    def campaign(
        self,
        *cells,
        kernel=None,
        device=B70,
        simulated=False,
        triton="3.6",
        source="first",
        channel="main",
        models=(),
    ):
        """Ends without being published."""
        model = B70 if device == B70_BY_ID else device
        campaign = self.add(
            "campaigns",
            name="test",
            request_hash="",
            request={"models": list(models)},
            state="done",
            channel=channel,
            device_model=model,
        )
        card = self.add(
            "cards",
            "host, uuid",
            host="host",
            uuid=device,
            backend="xpu",
            device_model=model,
            device_name=device,
            simulated=simulated,
            state="offline",
        )
        by_kernel = {}
        for described in cells:
            usual = "vllm-moe" if "E" in described[0] else "vllm-fp8-gemm"
            by_kernel.setdefault(kernel or usual, []).append(described)
        for name, own in by_kernel.items():
            files = {"kernel.json": (ROOT / "kernels" / name / "kernel.json").read_text()}
            self.add("kernels", "hash", hash=name, name=name, built_in=True, files=files)
            environment = self.environment(name, device, model, simulated, triton, source)
            job = self.add(
                "jobs",
                campaign_id=campaign,
                kernel=name,
                kernel_hash=name,
                settings_hash="",
                environment_id=environment,
            )
            for described in own:
                self.decide(job, environment, card, name, described)
        return campaign

    def start_publishing(self, campaign):
        command = [BUILD / "publish_campaign", self.uri, str(campaign)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def publish(self, campaign):
        process = self.start_publishing(campaign)
        release = process.communicate()[0]
        assert process.returncode == 0
        return int(release)

    def release(self, *cells, **more):
        return self.publish(self.campaign(*cells, **more))
