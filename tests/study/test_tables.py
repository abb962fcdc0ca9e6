"""From chunks to the study's tables, figures and page, without Snakemake."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import binom, sem, t

from study.pipeline_runs import PROJECT, design_of, fit_here
from subforest.core.errors import InputError
from subforest.papers.behning import catalogue
from subforest.papers.behning.gather import gather
from subforest.papers.behning.tables import Gathered
from subforest.reports.behning.figures.drawing import draw_figures, figure_of
from subforest.reports.behning.page import write_study_page
from subforest.reports.behning.tables import write_gathered, write_illustration, write_paper_tables
from subforest.simulation.store import Store

DESIGN = design_of(replicates=23)
STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def chunks(tmp_path_factory):
    return fit_here(DESIGN, tmp_path_factory.mktemp("chunks"))


def test_the_scores_are_those_that_were_stored(tmp_path):
    """Processors may differ in the last bits. The C-indices were checked with markers in whole numbers."""
    stored = pd.read_csv(STORED / "replicates.csv", dtype={"setup": str})
    sizes = {"n": 150, "p": 8, "setups": [1, 2], "q": [0.2], "b": [0.85], "replicates": 2, "seed": 3}
    design = design_of(**sizes, methods=list(stored.method.unique()))
    found = gather(design, fit_here(design, tmp_path))["replicates"]
    pd.testing.assert_frame_equal(found[stored.columns], stored, rtol=1e-12, atol=1e-15)


def test_summaries_and_contrasts_agree_with_pandas_on_the_table_of_replicates(chunks):
    tables = gather(DESIGN, chunks)
    rows, theirs = (table.reset_index() for _, table in tables["replicates"].groupby("method"))
    found = tables["measures"].query("method == 'node'").set_index("measure")
    for measure, summary in found.iterrows():
        batches = rows.groupby(rows.replicate % 10)[measure]
        expected = {
            "mean": rows[measure].mean(),
            "sd": rows[measure].std(),
            "mean_mc_error": rows[measure].sem(),
            "sd_mc_error": rows[measure].std() / np.sqrt(44),
        }
        expected |= {"mean_batch_error": batches.mean().sem(), "sd_batch_error": batches.std().sem()}
        assert dict(summary[list(expected)]) == pytest.approx(expected)
    for contrast in tables["contrasts"].itertuples():
        paired, wanted = rows[contrast.measure] - theirs[contrast.measure], DESIGN.precision[contrast.measure]
        expected = paired.mean(), paired.sem(), np.ceil((paired.std() / wanted) ** 2)
        assert (contrast.difference, contrast.mc_error, contrast.replicates_needed) == pytest.approx(expected)
    assert list(tables["contrasts"].measure) == list(catalogue.SCORES)
    curves = tables["curves"].set_index(["method", "time"])
    assert curves.bias["node"][:-1].mean() == pytest.approx(rows.bias.mean())
    np.testing.assert_allclose(curves.mc_error, curves.sd / np.sqrt(23))
    np.testing.assert_allclose(curves.upper, binom.std(23, curves.mean_cif) / 23 * 1.96 + curves.mean_cif)
    gaps = curves.mean_cif["node"] - curves.mean_cif["reference"]
    np.testing.assert_allclose(tables["differences"].difference, gaps)


@pytest.mark.parametrize(("figure", "in_batches"), [("c_index_mean_setup1", True), ("mse_setup1", False)])
def test_only_the_papers_figures_have_batch_errors_and_those_with_t_limits(figure, in_batches):
    snapshot = PROJECT / "results/snapshot"
    tables = Gathered(snapshot)
    (output,) = (output for output in catalogue.figures(tables.design) if output.name == figure)
    (low, _), (high, _) = figure_of(tables, output).axes[0].collections[0].get_segments()[0]
    values = pd.read_csv(snapshot / "replicates.csv.gz", nrows=1000)["c_index" if in_batches else "mse"]
    means = values.groupby(values.index % 10).mean() if in_batches else values
    assert (high - low) / 2 == pytest.approx(t.ppf(0.975, len(means) - 1) * sem(means), rel=0.001)


def test_a_snapshot_of_the_first_release_still_draws():
    folder = PROJECT / "tests/study/stored/snapshot"
    tables, stored = Gathered(folder), pd.read_csv(folder / "measures.csv")
    np.testing.assert_array_equal(tables["measures"].mean_batch_error, stored.mean_mc_error)
    np.testing.assert_allclose(tables["measures"].mean_mc_error, stored.sd / np.sqrt(1000))
    outputs = {output.name: output for output in catalogue.figures(tables.design)}
    (low, _), (high, _) = (
        figure_of(tables, outputs["c_index_mean_setup1"]).axes[0].collections[0].get_segments()[0]
    )
    assert (high - low) / 2 == pytest.approx(t.ppf(0.975, 9) * stored.mean_mc_error[0])
    assert "once: MSE" in figure_of(tables, outputs["imputed_times"]).axes[0].texts[0].get_text()


def test_failed_fits_are_counted_and_left_out(tmp_path):
    """The first method fails in replicates 0 and 1, and the second in 0."""
    design = design_of(methods=["node", "root_published"], replicates=13)
    store = Store(design.study(), tmp_path)
    for cell, failures in zip(store.study.cells(), (2, 1), strict=True):
        values = np.where(np.arange(13) < failures, np.nan, np.arange(13))
        fits = {"seconds": np.ones(13), "failure": np.where(np.isnan(values), "It broke.", "")}
        stored = {"warning": np.full(13, ""), "ibs": values, "status_shares": np.outer(values, np.ones(3))}
        store.write(cell, 0, fits | stored)
    tables = gather(design, tmp_path)
    counts = tables["measures"].query("measure == 'ibs'")[["undefined", "mean_batches", "sd_batches"]]
    assert counts.to_numpy().tolist() == [[2, 10, 1], [1, 10, 2]]
    assert list(tables["status_shares"].share) == [6.5] * 3
    assert tables["differences"].empty and set(tables["importance"].method) == {"node"}


def test_any_model_is_a_method_with_its_importance(tmp_path):
    methods, setup = ["reference", "ensemble", "fine-gray"], str(PROJECT / "config/setups/linear.py")
    design = design_of(setups=[setup], n=900, p=4, methods=methods, ensemble_replicates=2, replicates=3)
    tables = gather(design, fit_here(design, tmp_path))
    assert list(tables["scores"].replicates) == [3, 2, 3]
    assert list(tables["importance"].query("rank == 1").covariate) == ["X1"] * 3
    errors = tables["contrasts"].query("measure == 'mse'")
    assert list(errors.replicates) == [2, 3] and (errors.difference < 0).all()


def test_a_study_without_an_event_reports_its_failures_and_undefined_scores(tmp_path):
    look = {"formats": ["svg"], "dpi": 30}  # without a PNG, the page draws its own
    design = design_of(q=[1e-9], n=20, replicates=1, methods=["fine-gray", "node"], figure=look)
    write_gathered(design, fit_here(design, tmp_path), tmp_path)
    write_illustration(design, tmp_path)
    write_paper_tables(tmp_path, compared=False)
    assert (tmp_path / "c_index_setup1.csv").read_text().count("undefined (undefined) [1]") == 2
    write_study_page(tmp_path, tmp_path, tmp_path / "page.html", compared=False)
    page = (tmp_path / "page.html").read_text()
    assert "Undefined scores" in page and "1 fit failed" in page and "Nobody has the event" in page


def test_figures_have_the_size_resolution_and_formats_of_the_config(chunks, tmp_path):
    look = {"width": 3.5, "height": 4, "dpi": 60, "formats": ["tiff", "svg"]}
    write_gathered(design_of(replicates=23, figure=look), chunks, tmp_path / "tables")
    draw_figures(tmp_path / "tables", tmp_path / "figures", ["bias_setup1", "predictor_trees"])
    assert [path.suffix for path in sorted(tmp_path.glob("figures/[!.]*"))] == [".svg", ".tiff"] * 2
    for path in tmp_path.glob("figures/*.tiff"):
        with Image.open(path) as image:
            assert image.size == (210, 240)


def test_gathering_refuses_gaps_other_settings_and_any_flipped_value(chunks, tmp_path):
    with pytest.raises(InputError, match="No chunk holds replicate 23"):
        gather(design_of(replicates=24), chunks)
    with pytest.raises(InputError, match="No chunk holds replicate 0"):
        gather(design_of(seed=1), chunks)
    (path,) = chunks.rglob("node_*")
    content, copy = bytearray(path.read_bytes()), tmp_path / path.relative_to(chunks)
    content[content.index(Store(DESIGN.study(), chunks).read(path)["ibs"].tobytes())] ^= 1
    copy.parent.mkdir(parents=True)
    copy.write_bytes(content)
    with pytest.raises(InputError, match=f"{copy.name} is truncated"):
        gather(design_of(methods=["node"]), tmp_path)


def test_a_chunk_of_format_1_still_opens():
    (path,), store = STORED.rglob("*.npz"), Store(DESIGN.study(), STORED)
    arrays = store.read(path)
    assert arrays["mean_cif"].shape == (2, 6) and arrays["importance"].shape == (2, 7)
    np.testing.assert_allclose(arrays["status_shares"].sum(axis=1), 1)
