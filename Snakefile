from pathlib import Path

from snakemake.utils import min_version

min_version("9.14")

PROJECT = Path(workflow.snakefile).parent


include: "workflow/rules/console.smk"


configfile: PROJECT / "config/config.yaml"
configfile: PROJECT / "config/cohorts.yaml"
configfile: PROJECT / "config/validation.yaml"


for shipped in sorted(PROJECT.glob("studies/*/study.yaml")):

    configfile: shipped


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/job.smk"
include: "workflow/rules/studies_common.smk"
include: "workflow/rules/behning_common.smk"
include: "workflow/rules/behning.smk"
include: "workflow/rules/studies.smk"
include: "workflow/rules/cohorts_common.smk"
include: "workflow/rules/cohorts.smk"
include: "workflow/rules/tasks.smk"


rule all:
    default_target: True
    input:
        STUDY_TARGETS,
        study_targets(list(ENTRIES)),
        rules.cohorts.input,
        rules.incidences.input,
        rules.fits.input,
        rules.predictions.input,
        rules.validations.input,


include: "workflow/rules/snapshot.smk"
