"""What to validate in a cohort file, as the command line and the pipeline state it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from subforest.core.errors import InputError


@dataclass(frozen=True)
class Equation:
    """Where the KFRE finds its inputs. Without a region, both baselines are validated."""

    acr_unit: str | None = None
    regions: Sequence[str] = ()
    age: str = "age"
    sex: str | None = None
    male: str | None = None
    egfr: str = "egfr"
    acr: str = "acr"


@dataclass(frozen=True)
class Training:
    """Models to fit on other patients: those of the file `train`, or all but the share `holdout`."""

    models: Sequence[str] = ()
    train: Path | None = None
    holdout: float | None = None
    log: Sequence[str] = ()
    trees: int = 500


@dataclass(frozen=True)
class Request:
    """`options` are further keywords of `validate`."""

    horizons: Sequence[float]
    risks: Sequence[str] = ()
    models: Sequence[Path] = ()
    kfre: Equation | None = None
    training: Training = Training()
    subgroups: Sequence[str] = ()
    admin_time: str | None = None
    imputation: str | None = None
    recalibrate: bool | str = False
    seed: int = 0
    threads: int = -1
    verbose: bool = False
    options: dict = field(default_factory=dict)

    def __post_init__(self) -> None:
        fitted, sources = self.training.models, (self.training.train, self.training.holdout)
        if not (self.risks or self.models or self.kfre or fitted):
            raise InputError("Say what to validate: --risk COLUMN, --model FILE, --kfre or --compare MODEL.")
        if sum(source is not None for source in sources) != bool(fitted):
            raise InputError("--compare goes with exactly one of --train FILE and --holdout SHARE.")
        if self.training.holdout is not None and not 0 < self.training.holdout < 1:
            raise InputError(f"--holdout must lie between 0 and 1, not {self.training.holdout:g}.")
        if self.training.holdout and self.imputation:
            raise InputError("--holdout would put copies of a patient on both sides; use --train instead.")
        if self.kfre and not self.kfre.acr_unit:
            raise InputError("The KFRE needs the unit of ACR: give --acr-unit mg/g or --acr-unit mg/mmol.")

    @property
    def files(self) -> list[Path]:
        return [*self.models, *filter(None, [self.training.train])]
