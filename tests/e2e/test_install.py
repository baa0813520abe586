"""What `make install` leaves. scripts/check-install.sh tries the packages in a fresh system."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import Command
from test_cli_options import COMMANDS

ROOT = Path(__file__).resolve().parents[2]


def tool(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return Command(name)


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """An installed tree that has since been moved. The build's own manifest is left alone."""
    first = tmp_path_factory.mktemp("install") / "first"
    Command("cmake")("--install", build_dir, "--prefix", first, "--component", "Unspecified")
    return first.rename(first.with_name("moved here"))


def test_the_links_shadow_nothing(prefix):
    assert os.listdir(prefix / "bin") == ["keel"]
    for name in ("llama-server", "llama-bench", "llama-quantize"):
        link = Command(prefix / "lib/keel/llama" / name)
        assert link("--help").stdout.startswith(f"usage: {name} ")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_man_page_has_every_option_that_acts(keel, prefix, command):
    page = (prefix / f"share/man/man1/keel-{command}.1").read_text().replace("\\-", "-")
    acting = keel(command, "--help").stdout.split("\nInformation:")[0]
    flags = re.findall(r"^(-[\w-]+)[ ,\n]", acting, re.MULTILINE)
    assert [flag for flag in [*flags, "--help"] if f"\\fB{flag}\\fR" not in page] == []
    assert f"keel\\-{command} (1)" in (prefix / "share/man/man1/keel.1").read_text()


def test_the_man_pages_are_sound(prefix):
    pages = (prefix / "share/man/man1").iterdir()
    assert tool("groff")("-man", "-z", "-ww", *pages).stderr == ""


COMPLETIONS = [
    ("keel do", ["doctor"]),
    ("keel top --on", ["--once"]),
    ("keel --ctx-s", ["--ctx-size"]),
    ("keel run --cache-type-k q5", ["q5_0", "q5_1"]),
    ("keel bench --device no", ["none"]),
]


@pytest.mark.parametrize(("line", "offered"), COMPLETIONS)
def test_bash_completes(prefix, line, offered):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _keel keel "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    path = prefix / "share/bash-completion/completions/keel"
    assert sorted(tool("bash")("-c", script, path, *line.split()).stdout.split()) == offered


@pytest.mark.parametrize(("line", "offered"), COMPLETIONS)
def test_fish_completes(prefix, tmp_path, line, offered):
    path = prefix / "share/fish/vendor_completions.d/keel.fish"
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "XDG_CONFIG_HOME": tmp_path}
    done = tool("fish")("-N", "-c", "source $argv[1]; complete -C $argv[2]", path, line, env=env)
    assert sorted(row.split("\t")[0] for row in done.stdout.splitlines()) == offered


def test_zsh_reads_its_completion(prefix):
    assert tool("zsh")("-n", prefix / "share/zsh/site-functions/_keel").stderr == ""


def test_systemd_accepts_the_unit(prefix, tmp_path):
    unit = (prefix / "lib/systemd/system/keel.service").read_text()
    here = tmp_path / "keel.service"
    here.write_text(unit.replace("ExecStart=keel", f'ExecStart="{prefix}/bin/keel"'))
    assert str(here) not in tool("systemd-analyze")("verify", "--man=no", here).stderr


def test_the_flake_asks_for_every_library():
    parsed = tool("nix-instantiate")
    parsed("--parse", "--store", "dummy://", ROOT / "flake.nix")
    package = parsed("--parse", "--store", "dummy://", ROOT / "packaging/package.nix").stdout
    modules = re.search(r"LIBS IMPORTED_TARGET([^)]*)", (ROOT / "CMakeLists.txt").read_text())[1]
    inputs = re.search(r"buildInputs = \[(.*?)\]", package)[1]
    stems = [re.sub(r"^lib|-8$", "", module) for module in modules.split()]
    assert [stem for stem in stems if stem not in inputs] == []
