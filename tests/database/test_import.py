import json

import pytest
from database.store import (
    B70,
    B70_BY_ID,
    H100,
    MANIFEST,
    cell,
    config,
    contents,
    dense_name,
    moe,
    moe_name,
    vllm_bytes,
)
from harness import VLLM, run, run_json

ENTRIES = {1: config(32), 16: config(64), 512: config(128)}


@pytest.fixture
def write(scratch):
    (scratch / "given").mkdir()

    def write_file(name, content=None):
        (scratch / "given" / name).write_bytes(content or vllm_bytes(ENTRIES))
        return scratch / "given" / name

    return write_file


def test_imported_entries_are_never_reported_as_measured(store, write, out):
    """Configs borrowed from another project were taken on trust, and lost at small M."""
    run("import", write(dense_name()))
    (release,) = run_json("releases")
    assert (release["device_model"], release["entries"], release["measured"]) == (B70, 3, 0)

    summary = run_json("export", "--shape", "576x2048", "--batch-sizes", "1,16", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes(ENTRIES)}
    assert summary["unmeasured"][0]["batches"] == [1, 16] and summary["overall"]["speedup"] is None
    record = json.loads((out / MANIFEST).read_text())["files"][dense_name()]
    assert record["entries"] == [{"batch": batch, "measured": False} for batch in ENTRIES]
    report = run("report").stdout
    assert "validated 0/3" in report and report.count("imported, not measured") == 3
    assert "Speed-up" not in report
    assert {row["origin"] for row in run_json("history", "--shape", "576x2048")["winners"]} == {
        "import"
    }


def test_a_measurement_replaces_an_import_and_never_the_reverse(store, write, out):
    path = write(dense_name(device=B70_BY_ID))
    run("import", path)
    store.release(cell(batch=16))
    (change,) = run_json("diff", 1, 2)["changes"]
    assert (change["change"], change["before"]["measured"]) == ("changed", False)

    (again,) = run_json("import", path)["devices"]
    assert (again["changed"], again["measured"], again["unchanged"]) == (False, 1, 2)
    run("export", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes({**ENTRIES, 16: config()})}


def test_an_entry_that_gives_wrong_numbers_is_left_out(store, write, out):
    """A hand-written K tile above the quantisation block gave 64 instead of 288."""
    path = write(dense_name(), vllm_bytes({**ENTRIES, 64: config(BLOCK_SIZE_K=256)}))
    assert "left out M=64: BLOCK_SIZE_K" in run("import", path).stderr
    run("export", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes(ENTRIES)}


def test_an_imported_int4_file_keeps_the_key_that_its_launcher_needs(store, write, out):
    name = moe_name(",dtype=int4_w4a16")
    run("import", write(name, vllm_bytes({1: config(SPLIT_K=1)})))
    run("export", "--out", out)
    assert json.loads((out / name).read_text()) == {"1": config(SPLIT_K=1)}


def test_one_import_serves_one_of_two_models_with_its_name(store, write, out):
    run("import", write(moe_name()))
    store.release(cell(moe()))
    other = ("--moe-shape", "E=128,N=768,hidden=4096,top_k=8", "--batch-sizes", 16)
    assert "tuned only as" in run("export", *other, "--out", out, status=1).stdout


def test_files_as_people_save_them_give_the_clean_file_s_entries(store, write):
    clean = vllm_bytes(ENTRIES).decode()
    run("import", write(dense_name()))
    for content in [
        clean.encode("utf-8-sig"),
        clean.replace("\n", "\r\n").encode("utf-16"),
        clean.replace(": 128", ': "128"').encode(),
        json.dumps(dict(reversed(ENTRIES.items()))).encode(),
    ]:
        (result,) = run_json("import", write(dense_name(), content))["devices"]
        assert (result["unchanged"], result["imported"]) == (3, 0)
    sglang = write(dense_name().replace("[128,", "[128, "))
    assert run_json("import", sglang)["devices"][0]["unchanged"] == 3


def test_a_named_file_must_be_usable_and_a_folder_may_hold_others(store, write, scratch):
    good = write(dense_name())
    for path, cause in [
        (write("config.json"), "not the name of a config file"),
        (write(dense_name(1, 128), b'{"1": {'), "line 1"),
        (write(dense_name(2, 128), b"{}"), "no entries"),
        (write(dense_name(3, 128), b"[" * 100000), "nested deeper"),
        (write(dense_name(4, 128), b" " * (2 << 20)), "larger than the limit"),
        (write(dense_name().replace("fp8", "int8")), "no kernel for"),
        (scratch / dense_name(), "No such file"),
    ]:
        assert cause in run("import", good, path, status=2).stderr
    assert run_json("releases") == []
    result = run_json("import", good.parent)
    assert (len(result["skipped"]), result["devices"][0]["imported"]) == (5, 3)


def test_another_card_s_file_can_seed_a_search(store, write):
    run("import", write(dense_name(device=H100)), "--as-device", B70_BY_ID, "--channel", "seeds")
    assert [(row["device_model"], row["channel"]) for row in run_json("releases")] == [
        (B70, "seeds")
    ]


def test_other_cards_imports_do_not_make_the_tuned_one_ambiguous(store, write, out):
    run("import", write(dense_name(device=H100)))
    store.release(cell())
    assert run_json("export", "--out", out)["device_model"] == B70


def check_round_trip(folder):
    """Each exported entry is the shipped one, as vLLM's launcher would run it."""
    shipped = {path.name: path for path in (VLLM / "vllm").rglob("*=*.json")}
    exported = {name: content for name, content in contents(folder).items() if name in shipped}
    for name, content in exported.items():
        original = json.loads(shipped[name].read_text())
        for batch, entry in json.loads(content).items():
            expected = {**original[batch]}
            if name.startswith("E=") and "block_shape=[128,128]" in name:
                expected["BLOCK_SIZE_K"] = min(expected["BLOCK_SIZE_K"], 128)
            for settings in (entry, expected):
                settings.pop("SPLIT_K", None)
            assert entry == expected, name
    assert run_json("lint", folder)["errors"] == 0
    return len(exported)


def test_vllm_s_b70_files_survive_the_round_trip(store, out):
    run("import", VLLM / "vllm" / "model_executor" / "layers", "--device", "b70")
    run("export", "--out", out)
    assert check_round_trip(out) >= 26


@pytest.mark.full
def test_every_file_of_vllm_survives_the_round_trip(store, scratch):
    result = run_json("import", VLLM / "vllm" / "model_executor" / "layers")
    for row in result["devices"]:
        folder = scratch / str(row["release"])
        run("export", "--release", row["release"], "--out", folder)
        assert check_round_trip(folder) > 0


def test_sglangs_files_never_pass_as_vllms(store, scratch, write):
    (scratch / "given" / "triton_3_7_1").mkdir()
    write("triton_3_7_1/" + moe_name(",dtype=int4_w4a16"))
    write(dense_name().replace("128,128", "128, 128"))
    write(moe_name())
    done = run("import", scratch / "given", "--json")
    assert "(a triton_X folder, no SPLIT_K)" in done.stderr
    assert "SGLang's N=768 is vLLM's N=1536" in done.stderr
    assert "looks like SGLang's (the spelling of its name)" in done.stderr
    assert len(json.loads(done.stdout)["foreign"]) == 2
