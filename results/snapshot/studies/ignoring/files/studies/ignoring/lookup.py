"""The figures in which readers look up their own cohort."""

from panels import MODELS, add_legend, biases, draw_bias, main_grid

from subforest.reports.plots.style import new_figure

ROWS = {
    "ratio": "Observed risk, O/E",
    "calibration_slope": "Calibration slope",
    "c_wolbers": "C-index",
    "auc": "AUC",
    "net_benefit_0.1": "Net benefit at 10%",
}


def draw(replicates, summary):
    table = main_grid(biases(summary))
    for model, words in MODELS.items():
        caption = (
            f"The bias in a validation of {words}. Take the column nearest to your cohort's risk of the "
            "event, and go along to its risk of the competing event, both by Aalen-Johansen at your horizon. "
            "Bias is estimate less target, in the first row as a share of the target. A band spans the "
            "levels of censoring, and its line is their median. Synthetic data."
        )
        yield f"lookup_{model}", caption, lookup(table, model)


def lookup(table, model):
    figure, columns = new_figure(height=8.2), table[table["method"] == model].groupby("events")
    grid = figure.subplots(len(ROWS), len(columns), sharex=True, sharey="row", squeeze=False)
    for column, (events, rows) in zip(grid.T, columns, strict=True):
        column[0].set_title(f"Risk of the event {events:.0%}")
        for axes, measure in zip(column, ROWS, strict=True):
            draw_bias(axes, rows, measure)
    for axes, label in zip(grid[:, 0], ROWS.values(), strict=True):
        axes.set_ylabel(label)
    figure.supxlabel("Risk of the competing event by the horizon")
    figure.supylabel(f"Bias in a validation of {MODELS[model]} (synthetic data)")
    figure.align_ylabels()
    add_legend(figure, table)
    return figure
