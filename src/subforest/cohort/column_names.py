"""What a name or a label suggests, and the values that mark identifiers, notes and a form's bookkeeping."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subforest.cohort.values.cells import as_text
from subforest.core.disclosure import MIN_CATEGORY
from subforest.core.limits import MAX_COLUMNS
from subforest.core.vocabulary import ALIVE, DEAD, NO

_NUMBER = r"(id|no|nr|num|number|code|key|identifier)"
_PATIENT = re.compile(
    rf"\b((patient|pat|pt|u?subj|subject|participant|person|individual|record|nhs) ?{_NUMBER}"
    r"|(p|s|pn|rand|rec|indiv) ?id|mrn|ssn|pseudonym|eid|seqn|lopnr|pnr|patient barcode)$"
    r"|^(id|mi id|idno|id (patient|pat|subject|number|no|nr|num)|patient|subject|participant)$"
)
_PATIENT_OR_GROUP = re.compile(rf"\b(case|study|sample|rand\w*) ?{_NUMBER}$")
_ANY_IDENTIFIER = re.compile(
    r"\b(id|ids|identifier|uuid|guid|row ?(id|no|nr|num|number))$|^id\b"
    r"|^(patient |first |last |full |sur)?name$"
    r"|^(pn|hn|upn|urn|((hospital|hosp|chart|accession|serial|registry|reg) ?(no|nr|num|number)))$"
)
_ENDING = re.compile(
    r"\b(death|died|dead|deceased|censor\w*|exit|event|outcome|endpoint|follow ?up|last (contact|seen)"
    r"|end(?! stage| organ))\b"
)
_ABOUT = r"\b(cause|causes|date|age|year|years|time|days|months|place|reason|icd\w*)\b"
_NOT_THEIRS = (
    r"\b(mother|father|[mp]aternal|parent|family|sibling|spouse|donor"
    r"|prior|previous|since|history|baseline|index|qualifying|start|entry)"
)
# These are matched against a name's words run together, as in DTHFL, Sterbedatum and date_of_death.
_AROUND = "(is|has|any|allcause|dat(e|um|a)?|dt|fecha|of|de|e?s|fl(ag)?|ind(icator)?|stat(us)?|event|yn)*"
_OF_LIFE = re.compile(f"{_AROUND}({'|'.join(ALIVE - {'living', 'survivor'})}){_AROUND}")
_OF_DEATH = re.compile(f"{_AROUND}({'|'.join(DEAD)}|dod|sterbe|vital){_AROUND}")
_OF_CENSORING = re.compile(f"{_AROUND}(cnsr|censor(ed|ing)?|living){_AROUND}")
_PERHAPS_OF_CENSORING = re.compile(r"\b([cz]ens|cnsr|vital)|free\b|frei\b")
_LOSS = re.compile(r"\b((?<!graft )lost|loss to f|ltfu?|withdr|drop ?out|moved|emigr|[cz]ens[ouié]|cnsr)")
_NO_EVENT = re.compile(r"^(no|none|not|kein\w*|end of|ongoing|(still )?in (follow|remission))\b|free$")
_NOTHING = pa.array(["", "none", "nil", "na", "n/a", "-", ".", "ok", "nothing", "unknown"])
_FORM_STATES = {"incomplete", "unverified", "complete"}


@lru_cache(MAX_COLUMNS)
def words(name: str) -> str:
    """'PatientID' and 'patient_id' as 'patient id'."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def named_as_identifier(name: str) -> bool:
    """Whether the name is that of an identifier, of patients or of anything else, such as hospitals."""
    return named_as_patient(name) or bool(_ANY_IDENTIFIER.search(words(name)))


def named_as_patient(name: str) -> bool:
    text = words(name)
    return bool(_PATIENT.search(text) or _PATIENT_OR_GROUP.search(text)) and not re.search(_NOT_THEIRS, text)


def named_ambiguously(name: str) -> bool:
    """Whether an identifier's name leaves open what it numbers: 'study_id' may be patients or studies."""
    return not _PATIENT.search(words(name))


def named_as_outcome(name: str) -> bool:
    """True of names such as 'cause_of_death', 'AgeAtDeath' and 'died', but not 'age_at_death_of_mother'."""
    text = words(name)
    if not _ENDING.search(text):
        return text in ("futime", "vital status")
    return bool(_ENDING.fullmatch(text) or (re.search(_ABOUT, text) and not re.search(_NOT_THEIRS, text)))


def named_for_death(name: str) -> bool:
    """True of 'died', 'DEATH_FLAG', 'all_cause_mortality' and 'date_of_death', but not 'father_died'."""
    return bool(_OF_DEATH.fullmatch(words(name).replace(" ", ""))) or named_for_life(name)


def named_for_life(name: str) -> bool:
    """True of names such as 'alive' and 'is_alive', in which 1 means that the patient did not die."""
    return bool(_OF_LIFE.fullmatch(words(name).replace(" ", "")))


def named_for_censoring(name: str) -> bool:
    """True of names such as 'CNSR', 'censored' and 'alive', in which 1 means no event."""
    return bool(_OF_CENSORING.fullmatch(words(name).replace(" ", ""))) or named_for_life(name)


def named_either_way(name: str) -> bool:
    """True of names such as 'cens' and 'vital_status', in which 1 is the event in some files only."""
    return bool(_PERHAPS_OF_CENSORING.search(words(name)))


def named_for_birth(name: str) -> bool:
    """True of names such as 'dob', 'BRTHDT', 'born' and 'Geburtsdatum'."""
    return bool(
        re.search(r"bi?rth|\bdob\b|\bborn\b|geb(urt|oor)|naiss|nacim|nasci|f[öø]de?d?l?s", words(name))
    )


def named_as_probability(name: str) -> bool:
    """True of names such as 'sampling_prob' and 'p_incl', but not 'inverse_probability' or 'prob_weight'."""
    text = words(name)
    return bool(re.search(r"prob|frac|\bpi?\b", text)) and not re.search(r"inv|weight|wg?t|\bi?p? ?w\b", text)


def speaks_of_death(text: str) -> bool:
    """Whether a name or label has a word for death, and not that of a relative or a donor."""
    return not DEAD.isdisjoint(words(text).split()) and not re.search(_NOT_THEIRS, words(text))


def speaks_of_loss(text: str) -> bool:
    """Whether a name or label gives a reason for censoring, such as 'lost' or 'withdrawn'."""
    return bool(_LOSS.search(words(text))) and not speaks_of_death(text)


def means_no_event(label: str) -> bool:
    """True of labels such as '0', 'alive', 'Censored', 'no relapse' and '0:DiseaseFree'."""
    text = re.sub(r"^\d+ ", "", words(label))
    if speaks_of_death(text):
        return bool(re.match(r"not? (?!.* (dead|death|died)$)", text))
    return text in NO or speaks_of_loss(text) or bool(ALIVE & set(text.split()) or _NO_EVENT.search(text))


def gives_unit_of(name: str, measured: str, is_time: bool = False) -> bool:
    """Whether the first column would give the unit of the second, as 'acr_unit' does, or 'unit' of a time."""
    own = words(measured).removesuffix(" value")
    stems = {own, "", "time", "follow up", "fu"} if is_time else {own}
    return re.sub(r"\b(units?( of)?|uom)\b", "", words(name)).strip() in stems


def left_by_stata(name: str) -> bool:
    """Whether Stata's stset added this column, for whichever endpoint was analysed last."""
    return name in ("_st", "_d", "_t", "_t0", "_origin")


def marks_a_form(name: str, column: pa.ChunkedArray) -> bool:
    """REDCap says of each form whether it is complete (2). That of the form on death tells who died."""
    if "complete" not in name.lower() or not re.search(r"complete( \d+| factor)?$", words(name)):
        return False
    found = {cell.lower().removesuffix(".0") for cell in as_text(column).unique().drop_null().to_pylist()}
    found -= {"", "na"}
    return bool(found) and (found <= _FORM_STATES or ("2" in found and found <= {"0", "1", "2"}))


def counts_rows(values: np.ndarray) -> bool:
    """Whether these are serial numbers: whole, and all different where measurements would coincide."""
    head = values[:20]
    head = head[~np.isnan(head)]
    if len(head) < 18 or np.any(head % 1) or len(set(head.tolist())) < len(head):
        return False
    values = values[~np.isnan(values)]
    ordered, n = np.sort(values), len(values)
    if n < 20 or np.any(ordered % 1) or not np.all(ordered[1:] > ordered[:-1]):
        return False
    least, first, below, above, third, high, most = np.quantile(ordered, [0, 0.25, 0.45, 0.55, 0.75, 0.9, 1])
    coincidences = n**2 / (5 * (third - first))  # as among birthdays
    # Measurements thin out toward their greatest value. Record numbers end abruptly.
    abrupt = below >= 10**5 and most - high < 2.5 * (above - below)
    telling = coincidences >= 8 or least >= 10**6 or abrupt or np.array_equal(values, ordered)
    return bool(most - least + 1 == n or (n >= 50 and telling))


def is_free_text(tally: pa.StructArray) -> bool:
    """Whether these counted cells are each patient's own, but for a stock entry such as 'none'."""
    cells, counts = as_text(pa.chunked_array([tally.field("values")])), tally.field("counts").to_numpy()
    if counts.sum() < 20:
        return False
    nothing = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null(""))), _NOTHING)
    counts = np.sort(counts[~nothing.to_numpy()])
    single = np.sum(counts == 1)
    if 2 * single <= len(counts):
        return False
    if counts[-1] < MIN_CATEGORY:
        return True
    return bool(single >= 3 and 2 * counts[counts < MIN_CATEGORY].sum() > counts[:-1].sum())
