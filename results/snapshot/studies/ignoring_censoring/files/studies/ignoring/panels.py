"""What this study's figures share: the table of biases, and the panel that draws one measure's."""

from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from subforest.reports.plots.style import BLACK, BLUE, GREEN, ORANGE, VERMILION

MAIN = {"strength": 1, "competing_shape": 1, "censoring": "exponential", "censoring_effect": 0}
MODELS = {"cox": "a Cox model that ignores competing events", "right": "the model that is right"}
SHARING = {
    -0.5: ("Opposed", BLUE, "v"),
    0: ("Unshared", GREEN, "o"),
    0.5: ("Partly shared", ORANGE, "s"),
    1: ("The same", VERMILION, "^"),
}
# The protocol's bounds, past which a validation is misled.
BOUNDS = {"ratio": 0.1, "calibration_slope": 0.1, "net_benefit_0.1": 0.01}
BOUNDS |= dict.fromkeys(["c_wolbers", "c_wolbers_admin", "c_ipcw", "auc"], 0.02)
SAFE = "#e8e8e8"


def biases(summary):
    """A row for each scenario and model, and a column for each mean. `error_ratio` is a relative bias."""
    keys = list(summary.columns[: summary.columns.get_loc("method") + 1])
    table = summary.pivot(index=keys, columns="measure", values="mean").reset_index()
    for ending in ("", "_ignoring", "_rule"):
        table[f"error_ratio{ending}"] = table[f"error_observed{ending}"] / table["true_observed"]
    return table


def main_grid(table):
    """Without the scenarios that change one more thing."""
    usual = {name: level for name, level in MAIN.items() if name in table} | {"n": table["n"].max()}
    return table[(table[list(usual)] == list(usual.values())).all(axis=1)]


def nearest(table, **wanted):
    """The rows at the level of each factor that is nearest to the one wanted."""
    for factor, level in wanted.items():
        table = table[table[factor] == min(table[factor], key=lambda own: abs(own - level))]
    return table


def draw_bias(axes, rows, measure, ignoring=None):
    """Against the competing risk, for one model and one risk of the event."""
    if measure in BOUNDS:
        axes.axhspan(-BOUNDS[measure], BOUNDS[measure], color=SAFE, linewidth=0, zorder=0)
    for shared, (_, colour, marker) in SHARING.items():
        own = rows[(rows["shared"] == shared) | (rows["competing"] == 0)]
        if (own["competing"] > 0).any():
            span = own.groupby("competing")[ignoring or f"error_{measure}_ignoring"].agg(
                ["min", "max", "median"]
            )
            axes.fill_between(span.index, span["min"], span["max"], color=colour, alpha=0.25, linewidth=0)
            axes.plot(span["median"], color=colour, marker=marker, markersize=2.8, linewidth=1.1)
    span = rows.groupby("competing")[f"error_{measure}"].agg(["min", "max"])
    axes.plot(span, color=BLACK, linewidth=0.7, linestyle=(0, (3, 1.5)))
    axes.set(xlim=(-0.02, 0.62), xticks=[0, 0.2, 0.4, 0.6])
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(color="#d9d9d9")
    if measure == "ratio":
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def add_legend(figure, table):
    """Names each degree of sharing by what a reader can compute: the score's C-index for the other cause."""
    seen = (
        table[(table["method"] == "cox") & (table["competing"] > 0)].groupby("shared")["c_competing"].mean()
    )
    handles = [
        Line2D([], [], color=colour, marker=marker, label=f"{name} (C {seen[shared]:.2f})")
        for shared, (name, colour, marker) in SHARING.items()
        if shared in seen
    ]
    handles += [
        Line2D(
            [],
            [],
            color=BLACK,
            linewidth=0.7,
            linestyle=(0, (3, 1.5)),
            label="Accounting: lowest and highest",
        ),
        Patch(color=SAFE, label="Too small to mislead"),
    ]
    title = "Ignoring, by how far the causes share predictors (C: the Cox model's C for the competing event)"
    figure.legend(handles=handles, loc="outside upper center", ncols=3, title=title)
