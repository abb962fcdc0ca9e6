"""Where the report of `fit` answers TRIPOD+AI, and what only the author can supply.

The numbers and topics are those of Collins et al., BMJ 2024;385:e078378. The words are ours.
"""

import pandas as pd

from subforest.core.phrases import option

CREDIT = (
    "Items are numbered as in TRIPOD+AI (Collins et al., BMJ 2024;385:e078378), whose own checklist is the "
    "one to submit. Items 12f, 12g, 16, 20c and 24 concern the validation of a model on other patients."
)


def checklist(
    has_dates: bool, has_centres: bool, has_subgroups: bool, landmarks: bool = False
) -> pd.DataFrame:
    centres = "" if has_centres else f"If there are several centres or periods, fit with {option('centre')}."
    centres = "If there are several centres, results for each as a subgroup." if landmarks else centres
    groups = "" if has_subgroups else f"Results by sex, age and other groups: fit with {option('subgroup')}."
    dates = "Where the data come from, why they were chosen, and whom they represent."
    dates += "" if has_dates else " When recruitment began and ended, and when follow-up closed."
    rows = [
        ("1", "Title", "The title", "The target population."),
        ("2", "Abstract", "In brief", "Aim, setting, conclusion and registration."),
        (
            "3",
            "Background",
            "",
            "The clinical need, existing models, who is to use this one, and known inequalities.",
        ),
        ("4", "Objectives", "", "The study's aims."),
        ("5", "Data", "Methods", dates),
        ("6", "Participants", "", "The setting and its centres, who was eligible, and the treatments given."),
        ("7", "Data preparation", "Methods", "Any cleaning and checks before the file was made."),
        (
            "8",
            "Outcome",
            "Methods",
            "How it was defined and established, by whom, and whether blind to predictors.",
        ),
        ("9", "Predictors", "Methods", "Why these were chosen, and how, when and by whom each was measured."),
        ("10", "Sample size", "Methods", "How the size came about, and why it is enough."),
        ("11", "Missing data", "Methods; Participants", "Why values are missing."),
        ("12", "Analysis", "Methods", "Why this kind of model, and any others that were tried."),
        ("13", "Class imbalance", "Methods", ""),
        (
            "14",
            "Fairness",
            "Methods",
            "Which groups the model must serve equally, and what was done to that end.",
        ),
        ("15", "Model output", "Methods", "Any threshold for action, and its reason."),
        ("17", "Ethics", "", "The approving committee, and consent or its waiver."),
        (
            "18",
            "Open science",
            "Settings and versions",
            "Funding, interests, protocol, registration, and access to data and code.",
        ),
        ("19", "Patients and public", "", "How they took part, or that they did not."),
        ("20", "Participants", "Participants", "Who was screened or excluded before the file was made."),
        ("21", "Model development", "The model", ""),
        ("22", "Model specification", "The model", "Where others can get the model, and on what terms."),
        ("23a", "Performance", "In brief; Performance", groups),
        ("23b", "Heterogeneity", "Across centres" if has_centres else "", centres),
        ("25", "Interpretation", "", "What the results mean, beside earlier studies and for fairness."),
        ("26", "Limitations", "The cautions on this page", "Those of the data and the design."),
        (
            "27",
            "Use in care",
            "The model",
            "What users must enter and know, and the next steps: external validation first.",
        ),
    ]
    rows = [(*row[:3], row[3] or "Nothing.") for row in rows]
    return pd.DataFrame(rows, columns=["Item", "Topic", "In this report", "The author must supply"])
