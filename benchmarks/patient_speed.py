"""Milliseconds for the risks, limits and explanations of a loaded model, and for the calculator's answer.

The calculator is timed in Chromium, which must be on PATH: from a key to the frame with the new risk.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from harness import best_seconds, report
from subforest import load, read_cohort
from subforest.examples import HORIZONS, KEYWORDS
from subforest.examples.flchain import flchain
from subforest.examples.kidney import kidney_registry
from subforest.models.registry import METHODS

FLAGS = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
# Makes every value unlike the typical one, which is the most work to explain, then types 20 times.
TYPING = """async () => {
  let done;
  new MutationObserver(() => requestAnimationFrame(() => setTimeout(done)))
    .observe(document.getElementById("answer"), { childList: true });
  for (const menu of document.querySelectorAll("select")) menu.value = menu.dataset.typical === "0" ? 1 : 0;
  const inputs = [...document.querySelectorAll("#patient input")], times = [];
  for (let key = 1; key <= 20; key++) {
    for (const input of inputs) input.value = (input.dataset.typical * (1 + key / 1000)).toFixed(4);
    const start = performance.now(), shown = new Promise((resolve) => (done = resolve));
    inputs[0].dispatchEvent(new Event("input", { bubbles: true }));
    await shown;
    if (!document.querySelector(".drivers")) throw Error("There is no answer.");
    times.push(performance.now() - start);
  }
  return times;
}"""


def in_calculator(browser, path):
    command = [sys.executable, "-m", "subforest", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = browser.new_page()
            page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
            page.wait_for_selector("#summary")
            times = page.evaluate(TYPING)
        finally:
            server.terminate()
    return {"calculator": np.median(times), "at worst": max(times)}


def in_library(model, X, horizon):
    one, some = X[X.notna().all(axis=1)][:1], X[:1000]
    jobs = {
        "1 risk": lambda: model.predict_cif(one, horizon),
        "1 interval": lambda: model.predict_interval(one, horizon),
        "1 explained": lambda: model.explain(one, horizon),
        "1,000 risks": lambda: model.predict_cif(some, horizon),
        "1,000 intervals": lambda: model.predict_interval(some, horizon),
        "100 explained": lambda: model.explain(X[:100], horizon),
    }
    return {name: 1000 * best_seconds(job, 30, 0.5, time.thread_time) for name, job in jobs.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["ensemble", "forest", "cause-specific", "fine-gray"])
    methods = parser.parse_args().methods
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
        for name, frame in {"flchain": flchain(), "kidney": kidney_registry()}.items():
            cohort, path, rows = read_cohort(frame, **KEYWORDS[name]), Path(folder, "model.npz"), []
            for method in map(METHODS.get, methods):
                model = method.build(**method.for_cohorts, random_state=0).fit(
                    cohort.covariates, cohort.outcome
                )
                model.save(path, {"horizons": [HORIZONS[name]]})
                timings = in_library(load(path), cohort.covariates, HORIZONS[name])
                rows.append({"method": method.name} | timings | in_calculator(browser, path))
            report(f"{name}, {cohort.covariates.shape[1]} covariates", rows)
