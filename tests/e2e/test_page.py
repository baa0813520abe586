"""The web page, in headless Chromium."""

import re
import shutil

import pytest
from api import ok
from scripted import cue, write_scripted_model
from tiny import write_tiny_model

pytestmark = pytest.mark.full

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
SCRIPTS = {
    "hello": "Hello there.",
    "rich": "<think>Let me *see*.</think>"
    "# Plan\n\n1. **Bold** é\n2. `code`\n\n```c\nint a<b>;\n```",
    "markup": f"<think>{MARKUP}</think>{MARKUP} [a](javascript:b()) ![c](http://127.0.0.1/d.png)",
}


@pytest.fixture(scope="module")
def playwright():
    api = pytest.importorskip("playwright.sync_api", reason="needs tests/requirements-full.txt")
    api.expect.set_options(timeout=60_000)
    return api


@pytest.fixture
def expect(playwright):
    return playwright.expect


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def browser(playwright):
    path = chromium_path()
    if not path:
        pytest.skip("Chromium is not installed; scripts/setup.sh full installs it")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=path) as it:
        yield it


@pytest.fixture
def visit(browser):
    """Opens a page. It must not throw, break its policy, or ask any other server for anything."""
    faults = []
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(60_000)

    def visit(server, path="/"):
        def check_request(request):
            if not request.url.startswith(f"{server.url}/"):
                faults.append(request.url)

        def check_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                faults.append(message.text)

        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", check_request)
        page.on("console", check_message)
        page.goto(server.url + path)
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("page") / "scripted.gguf", SCRIPTS)


@pytest.fixture(scope="module")
def server(serve_module, model):
    return serve_module("-m", model, "-t", 1, "-c", 1024)


def say(page, words):
    """Gives the turn that answers."""
    page.get_by_label("Message").fill(words)
    page.get_by_label("Message").press("Enter")
    return page.locator(".assistant").last


def test_a_chat_with_reasoning_and_markdown(visit, server, expect):
    page = visit(server)
    answer = say(page, cue("rich"))
    expect(answer.locator("pre")).to_have_text("int a<b>;")
    expect(answer.locator(".content h2")).to_have_text("Plan")
    expect(answer.locator("ol li")).to_have_text(["Bold é", "code"])
    expect(answer.locator("footer")).to_contain_text("tokens/s")
    expect(answer.locator(".reasoning em")).to_be_hidden()
    answer.get_by_text("Reasoning").click()
    expect(answer.locator(".reasoning em")).to_be_visible()
    answer.locator(".code button").click()
    assert page.evaluate("navigator.clipboard.readText()") == "int a<b>;"

    page.get_by_role("button", name="Settings").click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Longest answer").fill("2")
    page.keyboard.press("Escape")
    with page.expect_request("**/chat/completions") as sent:
        answer = say(page, cue("hello"))
    messages = sent.value.post_data_json["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "user"]
    assert messages[2]["reasoning_content"] == "Let me *see*."
    expect(answer).to_contain_text("cut off")

    page.reload()
    expect(page.locator(".turn")).to_have_count(4)
    page.get_by_role("button", name="New chat").click()
    expect(page.locator(".turn")).to_have_count(0)


def test_what_the_model_and_its_file_say_stays_text(visit, server, serve, tmp_path, expect):
    page = visit(server)
    answer = say(page, MARKUP + cue("markup"))
    expect(answer.locator(".content")).to_have_text(f"{MARKUP} [a](javascript:b()) c")
    expect(answer.locator(".reasoning .markdown")).to_have_text(MARKUP)
    expect(answer.locator("a")).to_have_attribute("href", "http://127.0.0.1/d.png")
    expect(page.locator("#turns :is(img, b)")).to_have_count(0)

    named = write_tiny_model(tmp_path / "named.gguf", {"general.name": MARKUP})
    page = visit(serve("-m", named, "-t", 1, "--alias", MARKUP))
    expect(page.locator("#about > b")).to_have_text(MARKUP)
    expect(page.locator("#models option")).to_have_text(MARKUP)
    expect(page).to_have_title("keel")


def test_an_answer_streams_while_the_monitor_follows_until_it_is_stopped(
    visit, serve, tmp_path, expect
):
    endless = ("-l", f"{ord('x')}+1000", "-np", 1)
    server = serve("-m", write_tiny_model(tmp_path / "m.gguf", context=262144), "-t", 1, *endless)
    page = visit(server)
    [device] = ok(server.get("/status"))["devices"]
    expect(page.locator("#memory")).to_contain_text(f"{device['planned_bytes'] / 2**20:.0f} MiB")
    expect(page.locator("#generate-rate")).to_have_text("–")

    answer = say(page, "Go on")
    expect(answer).to_contain_text("xxxx")
    expect(page.locator("#requests")).to_contain_text("1 of 1 slots busy")
    expect(page.locator("#generate-rate")).to_have_text(re.compile(r"[1-9]"))
    expect(page.locator("#cache li").first).to_have_text(re.compile(r"in use[1-9]"))
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#requests")).to_contain_text("0 of 1 slots busy")
    expect(answer).to_contain_text(re.compile("xxxx.*Stopped"))

    answer.get_by_role("button", name="Retry").click()
    expect(page.locator("#requests")).to_contain_text("1 of 1 slots busy")
    server.stop()
    expect(answer.get_by_role("alert")).to_contain_text("shutting down")
    expect(page.locator("#state")).to_have_text("The server does not answer")


def test_a_refusal_is_shown_and_the_chat_goes_on(visit, server, expect):
    page = visit(server)
    answer = say(page, "x" * 2000)
    expect(answer.get_by_role("alert")).to_contain_text("exceeds the available context size")
    expect(say(page, cue("hello"))).to_contain_text("Hello there.")


def test_it_asks_for_the_key_below_a_prefix(visit, serve, model, expect):
    server = serve("-m", model, "-t", 1, "--api-key", "sesame", "--api-prefix", "/llm")
    page = visit(server, "/llm")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("did not accept")).to_be_visible()
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    expect(say(page, cue("hello"))).to_contain_text("Hello there.")


def test_the_picker_chooses_among_a_routers_models(visit, serve, tmp_path, expect):
    for name in ("ash", "oak"):
        write_scripted_model(tmp_path / f"{name}.gguf", {"who": f"I am {name}."})
    no_downloads = {"LLAMA_CACHE": tmp_path / "none", "HOME": tmp_path}
    page = visit(serve("--models-dir", tmp_path, "-t", 1, "-c", 512, env=no_downloads))
    options = page.locator("#models option")
    expect(options).to_have_text(["ash (unloaded)", "oak (unloaded)"])
    page.get_by_label("Model", exact=True).select_option("oak")
    expect(say(page, cue("who"))).to_contain_text("I am oak.")
    expect(options).to_have_text(["ash (unloaded)", "oak (loaded)"])
    expect(page.locator("#memory")).to_be_visible()
    page.get_by_role("button", name="Unload").click()
    expect(options).to_have_text(["ash (unloaded)", "oak (unloaded)"])
    expect(page.locator("#memory")).to_be_hidden()


def test_it_follows_the_colour_scheme_and_fits_a_phone(visit, server, expect):
    page = visit(server)
    expect(say(page, "w" * 200 + cue("rich")).locator("pre")).to_be_visible()
    for scheme, colour in [("light", "rgb(255, 255, 255)"), ("dark", "rgb(18, 23, 28)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


RENDER = """async (texts) => {
  const { markdown } = await import("./page/markdown.js");
  const { element } = await import("./page/dom.js");
  return texts.map((text) => element("div", {}, markdown(text)).innerHTML);
}"""
MARKDOWN = {
    "*a **b** c* ***d*** ~~e~~": "<em>a <strong>b</strong> c</em> <em><strong>d</strong></em> "
    "<del>e</del>",
    "snake_case_name, 2 * 3 * 4, \\*a\\*, **open": "snake_case_name, 2 * 3 * 4, *a*, **open",
    "``a`*b*`` _c_": "<code>a`*b*</code> <em>c</em>",
    "[*a*](http://127.0.0.1/b_(c)) http://127.0.0.1/d.": "<a><em>a</em></a> "
    "<a>http://127.0.0.1/d</a>.",
    "- a\n  - b\n\n- c\n3. d": "<ul><li>a<ul><li>b</li></ul></li><li>c</li></ul>"
    "<ol><li>d</li></ol>",
    "> a\n> > b\n---": "<blockquote>a<blockquote>b</blockquote></blockquote><hr>",
    "|a|b|\n|-|-:|\n|`c\\|`|d|": "<div><table><tr><th>a</th><th>b</th></tr>"
    "<tr><td><code>c|</code></td><td>d</td></tr></table></div>",
    "````\n```\n# a": "<figure><figcaption><span></span><button>Copy</button></figcaption>"
    "<pre><code>```\n# a</code></pre></figure>",
}


def test_markdown(visit, server):
    page = visit(server)
    rendered = page.evaluate(RENDER, list(MARKDOWN))
    bare = [re.sub(r'</?p>| \w+="[^"]*"', "", html) for html in rendered]
    assert bare == list(MARKDOWN.values())

    # Every beginning renders, and so does a model that is stuck in a loop.
    whole = "\n".join(MARKDOWN)
    loops = [unit * 20_000 for unit in ("> ", "1. ", "*a ", "[", "`", "[a](", "|", "- ", "*")]
    assert all(page.evaluate(RENDER, [whole[:end] for end in range(1, len(whole))] + loops))


def test_a_real_browser_reads_nothing_under_a_rebound_name(browser, serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "--cors-origins", "http://listed.example")
    disguise = {"User-Agent": "node", "Accept-Language": "", "X-Forwarded-For": "192.0.2.1"}
    disguise |= {"Sec-Fetch-Mode": "cors", "Referer": "http://listed.example/"}
    read = "async headers => (await fetch('/props', {headers})).status"
    flags = ["--host-resolver-rules=MAP * 127.0.0.1", "--no-proxy-server"]
    with browser.browser_type.launch(executable_path=chromium_path(), args=flags) as rebound:
        page = rebound.new_page()
        for name, status in [("site.example", 403), ("listed.example", 200), ("keel", 200)]:
            page.goto(f"http://{name}:{server.port}/health")
            assert [page.evaluate(read, headers) for headers in ({}, disguise)] == [status] * 2
