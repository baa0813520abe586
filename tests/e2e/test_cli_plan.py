"""keel plan, and that it plans what keel serve then does."""

import json
import re

import pytest
from tiny import tiny_tensors, write_tiny_model

PARTS = ["weights_bytes", "kv_bytes", "state_bytes", "scratch_bytes", "runtime_bytes"]


@pytest.fixture
def plan(keel, tiny_model):
    return lambda *flags: keel.json("plan", "-m", tiny_model, "-dev", "none", "--json", *flags)


def test_json(plan, tiny_model):
    result = plan()
    assert result["fits"] is True
    assert result["n_ctx"] == 1024
    assert result["model"] == str(tiny_model)
    (host,) = result["devices"]
    assert host["name"] == "CPU"
    assert host["total_bytes"] == sum(host[part] for part in PARTS)
    assert host["weights_bytes"] >= sum(tensor.nbytes for tensor in tiny_tensors().values())


def test_the_chat_template_is_counted(plan):
    def runtime(repeats):
        return plan("--chat-template", "{{ messages }}" * repeats)["devices"][0]["runtime_bytes"]

    assert runtime(5001) - runtime(1) > 5000 * len("{{ messages }}")


def test_the_template_for_tools_is_counted(plan, tmp_path):
    def runtime(length):
        keys = {"tokenizer.chat_template.tool_use": "{{ messages }}" + "x" * length}
        model = write_tiny_model(tmp_path / "m.gguf", keys)
        return plan("-m", model)["devices"][0]["runtime_bytes"]

    assert runtime(50001) - runtime(1) >= 50000


def test_cache_follows_context_and_type(plan):
    values = 2 * 2 * 64 * 4096  # layers, keys and values, head width, tokens
    assert plan("-c", "4k")["devices"][0]["kv_bytes"] == values * 2
    quantized = plan("-c", "4k", "-ctk", "q8_0", "-ctv", "q8_0")
    assert quantized["devices"][0]["kv_bytes"] == values * 34 // 32
    assert plan("-c", 200000)["n_ctx"] == 200192
    assert plan("-c", 4096, "-np", 4)["n_ctx_slot"] == 1024
    assert plan("-b", 64, "-ub", 128)["n_ubatch"] == 64


def test_the_servers_own_memory_is_counted(plan):
    small, large = (plan("--request-memory", mib)["devices"][0] for mib in (64, 164))
    assert large["total_bytes"] - small["total_bytes"] >= 100 << 20


def test_a_host_tier_that_shrinks_gets_a_warning(keel, tiny_model):
    flags = ["-m", tiny_model, "--host-memory", "4G", "--cache-ram"]
    assert "--cache-ram 100000 asks for more than fits" in keel("plan", *flags, 100000).stderr
    assert "--cache-ram" not in keel("plan", *flags, 100).stderr


def test_a_described_card_needs_a_back_end_of_its_name(keel, tiny_model):
    error = keel.refuses("plan", "-m", tiny_model, "--gpu-memory", "16G", "-dev", "Vulcan0")
    assert "no GPU back end to plan for 'Vulcan0'" in error


def test_table_shows_the_same_figures(keel, plan, tiny_model):
    table = keel("plan", tiny_model, "-dev", "none").stdout
    cells = re.search(r"^CPU +(.*)", table, re.MULTILINE)[1].split()
    (host,) = plan()["devices"]
    assert cells[:6] == [f"{host[part] / 2**20:.1f}" for part in [*PARTS, "total_bytes"]]
    assert table.endswith("It fits.\n")


def test_what_does_not_fit_is_refused_alike_by_plan_and_serve(keel, tiny_model):
    flags = ["-m", tiny_model, "-dev", "none", "--request-memory", 1 << 20]
    done = keel("plan", "--json", *flags, check=False)
    result = json.loads(done.stdout)
    assert (done.returncode, result["fits"]) == (1, False)
    assert done.stderr == f"error: {result['refusal']}\n"
    assert "does not fit" in keel.refuses("serve", *flags)


def test_serve_does_what_was_planned(plan, serve, tiny_model):
    flags = ["-c", 3000, "-np", 3, "-ctk", "q8_0", "-t", 1]
    planned = plan(*flags)
    server = serve("-m", tiny_model, "-dev", "none", *flags)
    props = server.get("/props").json()
    assert props["total_slots"] == planned["n_slots"] == 3
    assert props["default_generation_settings"]["n_ctx"] == planned["n_ctx_slot"] == 1024
    assert f" {planned['devices'][0]['total_bytes'] / 2**20:.1f} " in server.log
