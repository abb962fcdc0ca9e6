# What a person sees of a run: calm output in the terminal, and at the end the index of all reports.

import logging

from snakemake.common import NOTHING_TO_BE_DONE_MSG

from subforest.core.errors import InputError
from subforest.core.phrases import counted
from subforest.reports.pipeline.console import Console
from subforest.reports.pipeline.index import Listed, warnings_in, write_index
from subforest.reports.pipeline.outputs import Written
from subforest.reports.pipeline.schedule import Job
from subforest.reports.pipeline.runs import RunLog

REPORTS, RUNS = [], []  # each file of rules adds what it makes to REPORTS
SHOWN = workflow.output_settings
# With --printshellcmds, --verbose or --quiet, Snakemake speaks for itself.
TERMINALS = [
    handler
    for handler in logger.handlers
    if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler)
    if workflow.is_main_process and not (SHOWN.printshellcmds or SHOWN.verbose or SHOWN.quiet)
]


def say(line):
    for terminal in TERMINALS:
        print(line, file=terminal.stream, flush=True)


def described(job):
    """A job as the console knows it, named for its rule and its cohort or study."""
    named = [job.wildcards.get(key) for key in ("name", "study", "example")]
    name = " ".join([job.rule.name, *filter(None, named)])
    seconds, size = job.resources.get("seconds"), job.resources.get("runtime", 1)
    return Job(name, job.threads, seconds, size=size, log=str(next(iter(job.log), "")))


def error_lines(error):
    return "\n".join(f"Error: {line}" for line in str(error).split("\n"))


def begin():
    due = [job for job in workflow.dag.needrun_jobs() if not job.is_norun]
    written = {job.jobid: Written(list(map(Path, job.output)), Path(job.log[0])) for job in due if job.log}
    try:
        OUTPUTS.expect({} if workflow.touch else written)
    except InputError as error:
        sys.exit(error_lines(error))
    RUNS.append(RunLog(RESULTS / "runs", workflow.resource_settings.cores, PROJECT))
    jobs, cluster = {job.jobid: described(job) for job in due}, not workflow.local_exec
    CONSOLE.begin(jobs, workflow.nodes if cluster else workflow.cores, cluster, LOGS)


def end():
    for run in RUNS:
        run.finish()
    OUTPUTS.finish()
    failed = [job.name for job in CONSOLE.end()]
    index = OUTPUTS.write_index(lambda path: write_index(path, REPORTS, failed))
    made = [report for report in REPORTS if Path(report.path).is_file()]
    for report in made:
        for remark in report.remarks():
            say(remark)
    if warned := sum(sum(warnings_in(report).values()) for report in made):
        say(f"The jobs gave {counted(warned, 'warning')}. The index says where to read them.")
    say(f"All reports: {index.resolve() if workflow.overwrite_workdir else index}")


def end_if_idle(record):
    """Snakemake calls no handler when it has nothing to do, yet the index must follow the config."""
    if record.msg != NOTHING_TO_BE_DONE_MSG or SHOWN.dryrun or not workflow.is_main_process:
        return True
    say(record.msg)
    end()
    return not TERMINALS


def follow_jobs(record):
    event, number = str(getattr(record, "event", "")), getattr(record, "jobid", getattr(record, "job_id", -1))
    CONSOLE.follow(event, number)
    if event == "job_info":
        OUTPUTS.start(number)
    elif event in ("job_finished", "job_error"):
        OUTPUTS.finish(number)
    return True


CONSOLE = Console(say, SHOWN.dryrun)
logger.addFilter(follow_jobs)
logger.addFilter(end_if_idle)
for terminal in TERMINALS:
    terminal.addFilter(CONSOLE)


onstart:
    begin()


onsuccess:
    end()


onerror:
    end()
