"""Landscape files as people save them, and files that are no landscapes."""

import gzip
import json

import pytest
from harness import run, run_json

CSV = """\
N,K,M,tile,mode,status,compile_s,true_us,sample1_us,sample2_us
64,128,1,16,small,ok,0.5,10.5,10.5,10.6
64,128,1,32,small,ok,0.5,21,21,21.1
64,128,1,32,large,out_of_resources,2,,,
64,128,16,16,small,ok,0.5,40,40,40.1
64,128,16,32,large,ok,1,30,30,30.1
"""
HEADER, *LINES = CSV.splitlines()
WINNERS = [
    {"N": 64, "K": 128, "M": 1, "config": {"mode": "small", "tile": 16}, "regret": 1},
    {"N": 64, "K": 128, "M": 16, "config": {"mode": "large", "tile": 32}, "regret": 1},
]


def t4_result(size, milliseconds, invalidity="correct"):
    return {
        "configuration": {"size": size, "fixed": True},
        "times": {"compilation": 500, "runtimes": [milliseconds] * 4},
        "invalidity": invalidity,
        "measurements": [{"name": "time", "value": milliseconds}],
    }


def t4(*results, unit="miliseconds"):
    return json.dumps({"metadata": {"timeunit": unit}, "results": results})


def save(folder, content, name="landscape"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


SAVED = {
    "clean": CSV,
    "gzip": gzip.compress(CSV.encode()),
    "gzip in two members": gzip.compress(CSV[:90].encode()) + gzip.compress(CSV[90:].encode()),
    "BOM and CRLF": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons": CSV.replace(",", ";"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in [HEADER, *LINES]),
    "title and empty rows": f"Recorded in May\n\n{CSV},,,,\n\n",
    "padded": CSV.replace(",", " , "),
    "integers as reals": CSV.replace(",16,", ",16.0,"),
    "rows reversed": "\n".join([HEADER, *reversed(LINES)]),
    "upper case": CSV.replace("status", "STATUS").replace(",ok,", ",OK,"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_result(form, scratch):
    result = run_json("replay", save(scratch, SAVED[form]), "--search=exhaustive")
    assert result["winners"] == WINNERS
    assert (result["binaries"], result["compile_seconds"]) == (5, 4.5)


def test_a_t4_file_is_one_cell_without_a_shape(scratch):
    failed = {**t4_result(3, "RuntimeFailedConfig", "runtime"), "times": {"compilation_time": 250}}
    wrong, excluded = t4_result(4, 0.1, "correctness"), t4_result(5, 0.1, "constraints")
    path = save(scratch, t4(t4_result(1, 2.0), t4_result(2, 1.5), failed, wrong, excluded))
    result = run_json("replay", path, "--budget=10")
    best = {"N": None, "K": None, "M": None, "config": {"fixed": "true", "size": 2}, "regret": 1}
    assert result["winners"] == [best]
    assert (result["binaries"], result["compile_seconds"]) == (4, 1.75)
    assert "1500.00" in run("replay", path).stdout


BAD = {
    "is empty": "",
    "neither T4 JSON nor CSV": "hello\n",
    "has a header but no rows": HEADER,
    "damaged or cut short": gzip.compress(CSV.encode())[:-20],
    "no column M": CSV.replace("N,K,M", "N,K,batch"),
    "no column sample1_us": CSV.replace("sample", "take"),
    "has 0 parameters": "N,K,M,status,sample1_us\n1,1,1,ok,1\n",
    "names the parameter tile twice": CSV.replace("mode", "tile"),
    'line 2: sample1_us is "fast"': CSV.replace("10.5,10.6", "fast,10.6"),
    'line 3: true_us is "-21"': CSV.replace("0.5,21,", "0.5,-21,"),
    'line 2: compile_s is "0,5"': CSV.replace(",", ";").replace(".", ","),
    'line 4: status is "broken"': CSV.replace("out_of_resources", "broken"),
    "line 4: the status is ok, but there is no sample": CSV.replace("out_of_resources", "ok"),
    'line 5: M is "0"': CSV.replace("128,16,", "128,0,"),
    "line 7: has 3 fields": CSV + "64,128,1\n",
    "is recorded twice": CSV + LINES[0],
    "tile has more than 256 values": HEADER
    + "".join(f"\n1,1,1,{i},a,ok,1,1,1,1" for i in range(300)),
    'no T4 "results"': '{"results": []}',
    "no unit of time": t4(t4_result(1, 1), unit="fortnights"),
    'result 1: has the unknown invalidity "odd"': t4(t4_result(1, 1, "odd")),
    "result 2: has other parameters": t4(t4_result(1, 1), {**t4_result(2, 1), "configuration": {}}),
    "result 1: is correct, but has neither": t4(t4_result(1, None)),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_is_refused_with_its_cause(message, scratch):
    done = run("replay", save(scratch, BAD[message]), status=2)
    assert message in done.stderr
    assert not done.stdout


def test_files_that_do_not_belong_together_are_refused(scratch):
    first = save(scratch, CSV, "first")
    for content, message in [
        (CSV.replace("tile", "block"), "second: has other parameters than the first file"),
        (t4(t4_result(1, 1)), "second: a T4 file must be replayed by itself"),
    ]:
        assert message in run("replay", first, save(scratch, content, "second"), status=2).stderr
    assert "missing" in run("replay", first, scratch / "missing", status=2).stderr
