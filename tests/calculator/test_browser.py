"""`subforest serve`, as a process of its own on this computer, and its page in a real browser."""

import http.client
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from subforest import CauseSpecificCox, InputError
from subforest.calculator import serve
from subforest.calculator.page import percent

pytest.importorskip("shiny")
pytestmark = pytest.mark.filterwarnings("ignore:.*categories of under")
FLAGS = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)


@pytest.fixture
def served(cohort, tmp_path, ctrl_c):
    model = CauseSpecificCox(missing="indicator", penalty=1).fit(cohort.covariates, cohort.outcome)
    model.save(tmp_path / "model.npz", {"horizons": [730, 1826], "synthetic": True})
    command = [sys.executable, "-m", "subforest", "serve", ".", "--port", "0"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            address = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
            yield SimpleNamespace(model=model, address=address, process=process)
        finally:
            process.kill()


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS.split()).new_page()


def test_a_patient_from_the_form_to_the_risk(page, served, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    addresses, errors, risk = [], [], page.locator("#risk")
    page.on("request", lambda request: addresses.append(request.url))
    page.on("websocket", lambda socket: addresses.append(socket.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(served.address)
    expect(page.locator("#answer")).to_contain_text("Enter what you know")
    expect(page.locator("header")).to_contain_text(re.compile("not a medical device.*synthetic data", re.S))

    patient = {"age": 77.125, "<i>lab</i>": 1.4, "smoker": 1, "ward": '"><script>document.title=1</script>'}
    page.get_by_label("age").press_sequentially("77.125")
    page.get_by_label("<i>lab</i>").fill("1,4")
    page.get_by_label("smoker").select_option(label="1")
    page.get_by_label("ward").select_option(label=patient["ward"])
    expect(page.locator(".drivers")).to_contain_text("age: 77.125")
    expect(page.locator("#unknown")).to_have_count(0)
    expect(risk).to_have_text(percent(served.model.predict_cif(patient, 1826).item()))
    page.locator("#question").get_by_text("<u>death</u>").click()
    page.locator("#question").get_by_text("2 years").click()
    lower, upper = map(percent, served.model.predict_interval(patient, 730, 2).ravel())
    expect(page.locator("#limits")).to_have_text(f"95% interval {lower} to {upper}")
    expect(page.locator(".chart polygon")).to_have_count(2)
    expect(page.locator(".bar-below")).to_be_hidden()

    page.set_viewport_size({"width": 340, "height": 600})
    page.get_by_label("age").fill("771")
    expect(page.locator("#remark-0")).to_contain_text("saw nothing like this")
    expect(page.locator(".bar-below em")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.get_by_role("button", name="typical").click()
    expect(page.locator("#answer")).to_contain_text("This is the typical patient")
    expect(page.locator("#remark-0")).to_be_hidden()

    assert page.title() == "Risk calculator" and page.url == served.address and not errors
    assert {urlsplit(address).netloc for address in addresses} == {urlsplit(served.address).netloc}
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    served.process.send_signal(signal.SIGINT)
    assert served.process.communicate(timeout=30)[0].strip() in ("", "Aborted!")
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]
    expect(page.locator("#lost")).to_be_visible()
    expect(risk).to_have_count(0)


def test_it_answers_this_computer_and_its_own_page_alone(served):
    address = urlsplit(served.address)
    assert address.hostname == "127.0.0.1"

    def status(path="/", **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    assert status() == status(Host=f"localhost:{address.port}") == 200 and status(Host="other.invalid") == 403
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    assert status("/websocket/", Origin=f"http://{address.netloc}", **upgrade) == 101
    assert status("/websocket/", Origin="http://other.invalid", **upgrade) == 403
    with pytest.raises(InputError, match="choose another `port`"):
        serve(served.model, port=address.port)
