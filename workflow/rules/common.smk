# What all rules share: the checked config, the folders, the environment, jobs' files and resources.

import json
import math
import os
import sys

from pydantic_core import to_jsonable_python

from subforest.core.errors import InputError
from subforest.core.files import atomic, bytes_hash
from subforest.core.fingerprint import source_hash
from subforest.reports.common.page import TEMPLATE
from subforest.reports.pipeline.outputs import Outputs
from subforest.simulation.options import map_texts
from subforest.tasks.config import NAME, Config


def found_in_project(text):
    """With --directory, the files of the studies that we ship still lie beside the Snakefile."""
    elsewhere = text.startswith("studies/") and not os.path.exists(text) and os.path.exists(PROJECT / text)
    return str(PROJECT / text) if elsewhere else text


if "included_studies" in config:
    config["included_studies"] = map_texts(found_in_project, config["included_studies"])

try:
    CONFIG, DESIGN = Config.checked(config)
except InputError as error:
    sys.exit(error_lines(error))

RESULTS, FIGURES = Path(CONFIG.results), Path(CONFIG.figures)
LOGS = RESULTS / "logs"
OUTPUTS = Outputs(RESULTS, lambda line: print(line, file=sys.stderr))
ENV = str(PROJECT / "envs/subforest.yaml")
RUN = "python -m subforest run {input.job:q} --threads {threads} > {log:q} 2>&1"
COMPILED = RESULTS / "chunks" / f"compiled_{source_hash('subforest.papers.behning.warm_up')}"

# Jobs find the Python that runs Snakemake even if its environment is not activated.
if not workflow.deployment_settings.deployment_method:
    os.environ.update(PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
os.environ.update(PYTHONUTF8="1", PYTHONIOENCODING="utf-8")  # for the jobs, whatever the locale


def job_file(name, function, hashes=None, **arguments):
    """A file that tells `subforest run` which function of the package to call, and with what.

    It is rewritten whenever that changes, or the `hashes` do, which by default cover the function's module. As
    a rule's input it therefore reruns the rule. Params do that only while .snakemake is intact.
    """
    hashes = hashes or source_hash(f"subforest.{function.partition(':')[0]}")
    path = RESULTS / "stamps" / f"{name}.json"
    text = json.dumps([function, to_jsonable_python(arguments), hashes])
    if workflow.is_main_process and (not path.exists() or path.read_text("utf-8") != text):
        with atomic(path) as draft:
            draft.write_text(text, "utf-8")
    return path


def page_hashes(*modules):
    """The hashes for a job that writes a page. No hash of code covers the template."""
    return [source_hash(*modules), bytes_hash(TEMPLATE)]


def snapshot_flag(name):
    """The output of a rule that takes a snapshot. It is never up to date, so the rule runs whenever it is asked for."""
    path = RESULTS / "stamps" / f"snapshot_{name}.done"
    if workflow.is_main_process:
        path.unlink(missing_ok=True)
    return touch(path)


SNAKEMAKE_MB = 350  # on Slurm, two Snakemake processes wrap each job
MARGIN = 1.25


def request(memory, minutes, seconds=3):
    """A rule's resources. A second attempt gets twice as much, and a third three times.

    `memory` is the peak of the rule's command in MB, compiling included; benchmarks/cluster_memory.py
    measures it. `minutes` is a generous limit. `seconds` is the CPU time to expect, from which the time left is
    told, or None for fits of unknown speed. Each argument is a number, or a function of the wildcards.
    """

    def value(need, wildcards):
        return need(wildcards) if callable(need) else need

    def mem_mb(wildcards, attempt):
        return attempt * math.ceil(MARGIN * (SNAKEMAKE_MB + value(memory, wildcards)))

    expected = {"seconds": lambda wildcards: math.ceil(value(seconds, wildcards))} if seconds else {}
    return expected | {
        "mem_mb": mem_mb,
        "runtime": lambda wildcards, attempt: attempt * math.ceil(value(minutes, wildcards)),
    }
