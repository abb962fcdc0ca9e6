from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from study.pipeline_runs import DEFAULTS, TINY
from subforest.core.errors import InputError
from subforest.papers.behning import chunks, jobs
from subforest.papers.behning.chunks import CHUNK
from subforest.papers.behning.design import Design
from subforest.papers.behning.gather import gather
from subforest.reports.plots.study.drawing import draw_figures
from subforest.reports.study import write_study_page
from subforest.reports.study_tables import write_gathered, write_paper_tables
from subforest.simulation.chunks import cover
from subforest.simulation.summaries import summarise

DESIGN = Design.from_config(DEFAULTS | TINY | {"replicates": 23})


def fit(folder, size, design=DESIGN, order=1):
    paths, limits = chunks.plan(folder, design, size), chunks.limits_path(folder, design, "1", design.q[0])
    jobs.write_limits(design.population("1"), limits)
    for path in paths[::order]:
        jobs.write_chunks(design.recipe("1", CHUNK.fields(path)["method"]), [limits, path])
    return paths


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("chunks"), 10)


def test_tables_do_not_depend_on_chunk_size_or_job_order(paths, tmp_path):
    expected = gather(DESIGN, paths)
    for name, table in gather(DESIGN, fit(tmp_path, 3, order=-1)).items():
        pd.testing.assert_frame_equal(table, expected[name], check_exact=True)


def test_summaries_agree_with_pandas_on_the_table_of_replicates(paths):
    tables = gather(DESIGN, paths)
    rows = tables["replicates"].query("method == 'node'")
    found = tables["measures"].query("method == 'node'").set_index("measure")
    for measure in found.index:
        batches = rows.groupby(rows.replicate % 10)[measure]
        expected = rows[measure].mean(), rows[measure].std(), batches.mean().sem(), batches.std().sem()
        assert list(found.loc[measure, ["mean", "sd", "mean_mc_error", "sd_mc_error"]]) == pytest.approx(
            expected
        )
    curves = tables["curves"].set_index(["method", "time"])
    assert curves.bias["node"][:-1].mean() == pytest.approx(rows.bias.mean())
    np.testing.assert_allclose(
        tables["differences"].difference, curves.mean_cif["node"] - curves.mean_cif["reference"]
    )


def test_undefined_values_are_counted():
    summary = summarise(np.array([[1, np.nan], [np.nan, np.nan], [3, np.nan]]))
    assert list(summary["undefined"]) == [1, 3]
    np.testing.assert_array_equal(summary["mean"], [2, np.nan])


def test_a_study_with_hardly_an_event_reports_its_undefined_scores(tmp_path):
    design = Design.from_config(
        DEFAULTS | TINY | {"q": [1e-9], "n": 20, "replicates": 1, "methods": ["node"]}
    )
    write_gathered(design, fit(tmp_path, 5, design), tmp_path)
    write_paper_tables(tmp_path, compared=False)
    assert "undefined (undefined) [1]" in (tmp_path / "c_index_setup1.csv").read_text()
    names = [name for name in pd.read_csv(tmp_path / "index.csv").query("formats == 'png pdf'").name]
    draw_figures(tmp_path, tmp_path, [name for name in names if name.endswith("setup1")])
    for name in names:
        (tmp_path / f"{name}.png").touch()
    write_study_page(tmp_path, tmp_path, tmp_path / "page.html", compared=False)
    assert "Undefined scores" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("seed", range(20))
def test_a_plan_covers_every_replicate_and_repeats_none_that_is_done(seed):
    rng = np.random.default_rng(seed)
    done = [tuple(sorted(rng.integers(0, 60, 2).tolist())) for _ in range(rng.integers(0, 4))]
    total, size = rng.integers(1, 50, 2).tolist()
    plan = cover(total, size, done)
    new = [n for bounds in plan if bounds not in done for n in range(bounds[0], bounds[1] + 1)]
    assert new == [n for n in range(total) if not any(first <= n <= last for first, last in done)]
    assert all(any(first <= n <= last for first, last in plan) for n in range(total))
    assert cover(total, 7, done + plan) == plan


def test_gathering_refuses_gaps_other_settings_and_any_flipped_value(paths, tmp_path):
    with pytest.raises(InputError, match="No chunk holds replicate 10"):
        gather(DESIGN, [paths[0], *paths[2:]])
    other = Design.from_config(DEFAULTS | TINY | {"replicates": 23, "seed": 1})
    with pytest.raises(InputError, match="other settings or other code"):
        gather(other, paths)
    with pytest.raises(InputError, match="planned for other code"):
        jobs.write_chunks(other.recipe("1", "reference"), [paths[0]])
    content, copy = bytearray(paths[0].read_bytes()), tmp_path.joinpath(*paths[0].parts[-3:])
    content[content.index(CHUNK.read(paths[0])["ibs"].tobytes())] ^= 1
    copy.parent.mkdir(parents=True)
    copy.write_bytes(content)
    with pytest.raises(InputError, match=f"{copy.name} is truncated"):
        gather(DESIGN, [copy, *paths[1:]])


def test_a_chunk_of_format_1_still_opens():
    (path,) = (Path(__file__).parent / "stored").rglob("*.npz")
    arrays = CHUNK.read(path)
    assert list(CHUNK.fields(path).values())[:4] == ["1", "0.4", "1", "node"]
    assert arrays["mean_cif"].shape == (2, 6) and arrays["importance"].shape == (2, 7)
    np.testing.assert_allclose(arrays["status_shares"].sum(axis=1), 1)
