from pathlib import Path

import pytest
from fake_studies import fake_arms

from pixelrl.support.files import read_rows

PUBLISHED = """method,task,env_steps,mean_return,std_return,seeds,pixels
Müller,cartpole-swingup,1000,10,1,5,84 px
Müller,cartpole-swingup,3000,30.4,2,5,84 px
Müller,walker-walk,3000,77,2,5,84 px
=Beta,Cartpole Swingup,,1500,,,
"""
EUROPEAN = PUBLISHED.replace(",", ";").replace(".", ",").replace("\n", "\r\n")


@pytest.fixture
def beside(cli, without_figures):
    """Reports with those files as the reference, and gives the published rows and what the terminal shows."""

    def report(files, reference=None, task="cartpole-swingup"):
        fake_arms({"none": [100, 110, 120]}, task=task)
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        status, text = cli("report", "runs", "--reference", reference or name)
        rows = [list(row.values())[2:] for row in read_rows(Path("runs/tables/reference.csv"))]
        assert status == (0 if rows else 2)
        assert rows[:1] in ([], [["default", "2,000", "84 px stock, trained on quick", "110 ± 10", "3", "this study"]])
        return rows[1:], text

    return report


@pytest.mark.parametrize(
    "content",
    [
        PUBLISHED,
        PUBLISHED.replace("3000", '"3,000"').replace("1500", '"1,500"'),
        "\ufeffScores\r\n\r\n" + PUBLISHED.replace(",", ";").replace("3000", "3k"),
        EUROPEAN.replace("3000", "3.000").replace("1500", "1.500").encode("cp1252"),
        EUROPEAN.replace("3000", "3\N{NO-BREAK SPACE}000").replace(";", "\t").encode("utf-16"),
    ],
    ids=["plain", "thousands", "title", "german", "french"],
)
def test_published_scores_are_labelled_with_their_frames_and_pixels(beside, content):
    assert beside({"papers.csv": content})[0] == [
        ["'=Beta", "not stated", "not stated", "1500", "", "papers.csv"],
        ["Müller", "3,000", "84 px", "30 ± 2", "5", "papers.csv"],
    ]


@pytest.mark.parametrize("name", ["cup_catch", "cup-catch", "dmc_cup_catch", '"Ball in cup, catch"'])
def test_a_task_is_found_under_the_names_that_papers_give_it(beside, name):
    rows, _ = beside({"papers.csv": f"method,task,score\nA,{name},900\n"}, task="ball_in_cup-catch")
    assert [row[3] for row in rows] == ["900"]


def test_curves_with_a_row_for_each_seed_give_the_mean_over_seeds(beside):
    points = [(1, 0, 1), (1, 2000, 100), (1, 4000, 900), (2, 1990, 200), (2, 2040, 999), (3, 2000, 300), (4, 500, 7)]
    lines = [
        f"{i},Quick,cartpole_swingup,{seed},{frame},{score},0.1\n" for i, (seed, frame, score) in enumerate(points)
    ]
    rows, _ = beside({"curves.csv": ",agent,task,seed,frame,episode_reward,hour\n" + "".join(lines)})
    assert rows == [["Quick", "2,000", "not stated", "200 ± 100", "3", "curves.csv"]]


@pytest.mark.parametrize(("second_seed", "scores"), [(1, ["30", "10"]), (2, ["20 ± 14"])])
def test_two_sources_are_pooled_only_if_they_have_other_seeds(beside, second_seed, scores):
    lines = f"A,cartpole-swingup,1,10,here\nA,cartpole-swingup,{second_seed},30,there\n"
    assert [row[3] for row in beside({"papers.csv": "method,task,seed,score,source\n" + lines})[0]] == scores


def test_a_folder_for_each_method_with_a_file_for_each_task_is_read_and_what_is_left_out_is_named(beside):
    curve = "step,reward,seed\n2000,10,1\n2000,30,2\n"
    files = {
        "results/planner/cartpole-swingup.csv": curve,
        "results/planner/walker-walk.csv": curve,
        "results/planner/cheetah-jump.csv": curve,
        "results/planner/mw-push.csv": "step,success,seed\n2000,1.0,1\n",
        "results/shifted.csv": "task,test mode,score\ncartpole-swingup,Video Hard,5\ncartpole-swingup,train,50\n",
    }
    fake_arms({"none": [1, 2, 3]}, task="finger-spin")
    rows, text = beside(files, "results")
    assert [(row[0], row[3]) for row in rows] == [("shifted", "50"), ("planner", "20 ± 14")]
    for shown in (text, Path("runs/report.html").read_text()):
        assert "no score to show for finger-spin." in shown
        assert all(f"left out: {name}." in shown for name in ("cheetah-jump", "video_hard", "planner/mw-push.csv"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("method,task\nA,cartpole-swingup\n", "has a header with the columns method, task and score"),
        (PUBLISHED.replace("30.4", "high"), "line 3: the mean_return is 'high'"),
        (PUBLISHED.replace("30.4", "30,4"), "line 3 has more cells"),
        (PUBLISHED.replace("77", '"77,5"'), "line 4: the mean_return is '77,5', but other numbers have"),
        ("method;task;score\nA;cartpole-swingup;1.234\n", "could be thousands or not"),
        ("method,task,score,frames\nA,cartpole-swingup,5,100.000\n", "could be thousands or not"),
        (PUBLISHED.replace("1000", "100.000"), "could be thousands or not"),
        ("method,task,score\nA,walker-walk,1\n", "no score to show for cartpole-swingup"),
        ("method,task,score\nA,cartpole-swingup,1\nA,cartpole-swingup,2\n", "Tell them apart by a column seed"),
        ("task,seed,epoch,score\ncartpole-swingup,1,1,1\ncartpole-swingup,1,2,2\n", "Tell them apart"),
    ],
)
def test_a_reference_that_cannot_be_read_is_refused(beside, content, message):
    rows, text = beside({"papers.csv": content})
    assert not rows and message in text
