"""keel bench: which tests run, and what each format says of them. No speed is asserted."""

import csv
import json
import re
import sqlite3
import statistics

import pytest
from harness import Command
from tiny import tiny_tensors

LLAMA_FIELDS = """build_commit build_number cpu_info gpu_info backends model_filename model_type
    model_size model_n_params n_batch n_ubatch n_threads cpu_mask cpu_strict poll type_k type_v
    n_gpu_layers n_cpu_moe split_mode main_gpu no_kv_offload flash_attn devices tensor_split
    tensor_buft_overrides use_mmap use_direct_io embeddings no_op_offload no_host fit_target
    fit_min_ctx n_prompt n_gen n_depth test_time avg_ns stddev_ns avg_ts stddev_ts"""
OUR_FIELDS = ["bytes_per_token", "avg_gbs", "peak_host_bytes", "peak_gpu_bytes"]
OUR_FIELDS += ["n_parallel", "peak_gbs", "bandwidth_share"]
FIELDS = [*LLAMA_FIELDS.split(), "load_mode", "lazy_mode", "repack", *OUR_FIELDS]


@pytest.fixture
def bench(build_dir, tiny_model):
    def run(flags, model=tiny_model, **options):
        usual = ("-m", model, "-t", 1, "-ngl", 0, "-r", 2, "--no-bandwidth")
        return Command(build_dir / "llama-bench")(*usual, *flags.split(), **options)

    return run


def test_markdown(bench):
    done = bench("-p 8 -n 4 -pg 8,4 -d 0,16 -ctk q8_0 -ctv f16")
    assert done.stderr == ""
    *table, blank, build = done.stdout.splitlines()
    assert len({len(line) for line in table}) == 1
    head, rule, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table)
    assert head[:6] == ["model", "size", "params", "backend", "threads", "type_k"]
    assert head[6:] == ["test", "t/s", "GB/s", "peak RAM"]
    assert all(re.fullmatch("-+:?", cell) for cell in rule)
    names = ["pp8", "tg4", "pp8+tg4"]
    assert [row[6] for row in rows] == names + [f"{name} @ d16" for name in names]
    assert rows[0][:6] == ["llama 0.4M all F32", "1.39 MiB", "0.36 M", "CPU", "1", "q8_0"]
    assert re.fullmatch(r"\d+\.\d\d ± \d+\.\d\d", rows[0][7])
    assert rows[0][8] == "-"
    assert float(rows[1][8]) >= 0
    assert blank == ""
    assert re.fullmatch(r"build: \w+ \(\d+\)", build)


def test_json_figures_agree_with_the_samples(bench):
    rows = json.loads(bench("-p 8 -n 5 -d 300,0 -r 3 -o json").stdout)
    assert [(r["n_prompt"], r["n_gen"], r["n_depth"]) for r in rows] == [
        (8, 0, 300),
        (0, 5, 300),
        (8, 0, 0),
        (0, 5, 0),
    ]
    for row in rows:
        assert list(row) == [*FIELDS, "samples_ns", "samples_ts"]
        speeds = [(row["n_prompt"] + row["n_gen"]) * 1e9 / ns for ns in row["samples_ns"]]
        assert len(speeds) == 3
        assert row["samples_ts"] == pytest.approx(speeds)
        assert row["avg_ts"] == pytest.approx(statistics.mean(speeds))
        assert row["stddev_ts"] == pytest.approx(statistics.stdev(speeds), abs=1e-5)
        assert row["avg_ns"] == pytest.approx(statistics.mean(row["samples_ns"]), abs=1)
        assert row["peak_host_bytes"] > row["model_size"]

    # A token reads every weight but the embeddings of other tokens, and the cache up to itself.
    tensors = tiny_tensors()
    embeddings = tensors.pop("token_embd.weight")
    weights = sum(tensor.nbytes for tensor in tensors.values())
    deep, shallow = rows[1], rows[3]
    assert shallow["bytes_per_token"] - weights - 3 * 512 in (0, embeddings[0].nbytes)
    assert deep["bytes_per_token"] - shallow["bytes_per_token"] == 300 * 512
    rate = deep["bytes_per_token"] * 5 / statistics.mean(deep["samples_ns"])
    assert deep["avg_gbs"] == pytest.approx(rate, abs=1e-6)


def test_several_users_are_counted_together(bench):
    done = bench("-p 3 -n 5 -d 300 -npl 1,4 -o json -oe md")
    rows = json.loads(done.stdout)
    assert [(r["n_parallel"], r["n_prompt"]) for r in rows] == [(1, 3), (1, 0), (4, 3), (4, 0)]
    assert rows[2]["samples_ts"] == pytest.approx([12e9 / ns for ns in rows[2]["samples_ns"]])
    assert rows[3]["samples_ts"] == pytest.approx([20e9 / ns for ns in rows[3]["samples_ns"]])
    assert " npl |" in done.stderr


def test_every_combination_runs(bench):
    done = bench("-p 0 -n 1 -fa 0,1 -ctv f16 -ub 16-32*2 -ctv q8_0 -o jsonl")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(r["n_ubatch"], r["type_v"], r["flash_attn"]) for r in rows] == [
        (batch, kind, fused) for batch in (16, 32) for kind in ("f16", "q8_0") for fused in (0, 1)
    ]
    assert done.stderr == "warning: accepted, with no effect in keel: -fa\n"


@pytest.mark.parametrize(
    ("flags", "field", "heading", "values"),
    [
        ("-b 8,16", "n_batch", "n_batch", [8, 16]),
        ("-ncmoe 0-1", "n_cpu_moe", "n_cpu_moe", [0, 1]),
        ("-sm none,row", "split_mode", "sm", ["none", "row"]),
        ("-mg 0,1", "main_gpu", "main_gpu", [0, 1]),
        ("-ts 1/1,3/1", "tensor_split", "ts", ["1/1", "3/1"]),
        ("-ot a=CPU;b=CPU,c=CPU", "tensor_buft_overrides", "ot", ["a=CPU;b=CPU", "c=CPU"]),
        ("-dev none,CPU/none", "devices", "dev", ["none", "CPU/none"]),
        ("-nkvo 0,1", "no_kv_offload", "nkvo", [False, True]),
        ("-mmp 0,1", "use_mmap", "mmap", [False, True]),
        ("-lm none,mmap", "load_mode", "lm", ["none", "mmap"]),
        ("--repack 0,1", "repack", "rpk", [False, True]),
        ("-fa off,on", "flash_attn", "fa", [False, True]),
        ("-fitt 0-1k+1k", "fit_target", "fitt", [0, 1024]),
        ("--poll 0-50+50", "poll", "poll", [0, 50]),
    ],
)
def test_each_sweep_has_its_field_and_its_column(bench, flags, field, heading, values):
    done = bench(f"-p 0 -n 1 -o json -oe md {flags}")
    assert [row[field] for row in json.loads(done.stdout)] == values
    assert f" {heading} |" in done.stderr


def test_numbers_are_numbers_however_they_are_spelt(bench):
    flags = "-p 0 -n 1 -fitt 1k/256 -nopo on -b 1k -ub 016 -fitc 4K -mg -1 --poll 007 -ncmoe 01"
    numbers = {"fit_target": 1024, "no_op_offload": 1, "n_batch": 1024, "n_ubatch": 16}
    numbers |= {"fit_min_ctx": 4096, "main_gpu": -1, "poll": 7, "n_cpu_moe": 1}
    done = bench(f"{flags} -lm MMAP -o json -oe md")
    (row,) = json.loads(done.stdout)
    assert {name: row[name] for name in numbers} == numbers
    assert row["load_mode"] == "mmap"
    assert " 1k/256 |" in done.stderr

    database = sqlite3.connect(":memory:")
    database.executescript(bench(f"{flags} -o sql").stdout)
    stored = database.execute(f"SELECT {', '.join(numbers)} FROM llama_bench").fetchall()
    assert stored == [tuple(numbers.values())]


def test_each_repository_gets_its_own_file(keel, tiny_model, tmp_path):
    files = [f"models--u--{r}/snapshots/{'0' * 40}/{name}.gguf" for r in "ab" for name in "xy"]
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).symlink_to(tiny_model)
    flags = "-hf u/a,u/b -hff y.gguf,x.gguf --offline --no-bandwidth -t 1 -r 1 -p 0 -n 1 -o json"
    rows = keel.json("bench", *flags.split(), env={"LLAMA_CACHE": tmp_path})
    assert [row["model_filename"] for row in rows] == [str(tmp_path / files[i]) for i in (1, 2)]


def test_a_file_name_stays_text_in_every_format(bench, tiny_model, tmp_path):
    model = tmp_path / """it's "é\\');--.gguf"""
    model.symlink_to(tiny_model)
    done = bench("-p 2 -n 2 -o csv -oe json", model)
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert list(rows[0]) == FIELDS
    assert [row["model_filename"] for row in rows + json.loads(done.stderr)] == [str(model)] * 4

    database = sqlite3.connect(":memory:")
    database.executescript(bench("-p 2 -n 2 -o sql", model).stdout * 2)
    columns = database.execute("SELECT name FROM pragma_table_info('llama_bench')")
    assert [name for (name,) in columns] == LLAMA_FIELDS.split()
    joined = database.execute(
        "SELECT model_filename, n_gen, bytes_per_token > 0 FROM llama_bench"
        " JOIN keel_bench ON llama_bench.rowid = llama_bench_rowid"
    )
    assert joined.fetchall() == [(str(model), 0, 0), (str(model), 2, 1)] * 2
    added = database.execute("SELECT llama_bench_rowid, n_parallel FROM keel_bench_load")
    assert added.fetchall() == [(1, 1), (2, 1), (3, 1), (4, 1)]
    assert len(database.execute("SELECT * FROM keel_bench").fetchone()) == 8
    database.close()


def test_results_before_a_failure_stay_a_whole_report(bench):
    done = bench("-m /none/such.gguf -p 2 -n 0 -o json", check=False)
    assert done.returncode == 1
    assert len(json.loads(done.stdout)) == 1
    assert "/none/such.gguf" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-p 0 -n 0", "0 tokens"),
        ("-pg 8", "two lengths"),
        ("-npl 0", "from 1 to 256 users"),
        ("-npl 1,257", "from 1 to 256 users"),
        ("-npl 4 -ub 2 -p 0 -n 1 --no-bandwidth", "raise -b and -ub"),
        ("-o xml", "md|csv"),
        ("-r 0", "from 1"),
        ("-t 1,x", "whole number"),
        ("-embd 1", "only generates text"),
    ],
)
def test_refusals(keel, tiny_model, flags, words):
    assert words in keel.refuses("bench", "-m", tiny_model, *flags.split())
