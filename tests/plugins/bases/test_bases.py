"""The bases: their terms, what they may learn from, and their way through a model file."""

import base64
import json
import subprocess
import sys
from dataclasses import replace
from math import inf

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import PolynomialFeatures

from intframe import IntervalPredictor, IntervalTargetRegressor, load
from intframe.contract import BasisContext, InputError, IntframeWarning
from intframe.fit.splitters import random_rows
from intframe.fit.user_objects import Custom
from intframe.modelfile import digest
from intframe_plugins.bases import Boosted, Pairwise, Rbf
from intframe_plugins.bases.boosted import LEARNERS
from intframe_plugins.bases.smooth import Effort
from support.problems import dataset

CONTEXT = BasisContext(0, lambda text: None, lambda: inf)
QUICK = {"method": "surrogate", "l2": 0.001}
SQUARED = {"options": {"loss": "squared"}, "l2": 1e-6}
pytestmark = pytest.mark.usefixtures("small_learners")


def wave(rows, seed=0, noise=0.1):
    """Features, a target that no line fits, and the target without its noise."""
    rng = np.random.default_rng(seed)
    features = rng.uniform(-1, 1, (rows, 3))
    signal = np.sin(4 * features[:, 0]) + np.abs(features[:, 1])
    return features, signal + noise * rng.standard_normal(rows), signal


def terms(basis, *rows, context=CONTEXT, **fields):
    return basis.fit_transform(dataset(*rows, **fields), context)[1]


def learners(basis, features):
    """Each learner's own prediction, in place of their blend."""
    names = tuple(name for field, name in LEARNERS.items() if getattr(basis, field))
    return replace(basis, terms=names).transform(features)


def error(predictions, truth):
    return np.sqrt(np.mean((predictions - truth) ** 2))


def correlations(columns, y):
    return [np.corrcoef(column, y)[0, 1] for column in columns.T if np.ptp(column)]


def brackets(y, width=0.5):
    lower = width * np.floor(y / width)
    return np.column_stack([lower, lower + width])


NEW, NEW_Y, NEW_SIGNAL = wave(500, seed=1)


class TestPairwise:
    def test_it_spans_the_polynomials_of_degree_two(self):
        features, y, _ = wave(40)
        own, theirs = terms(Pairwise, features, y), PolynomialFeatures(2).fit_transform(features)
        assert own.shape == (40, 9)
        assert LinearRegression().fit(own, theirs).predict(own) == pytest.approx(theirs)

    def test_products_that_add_nothing_are_left_out(self):
        features = np.column_stack([np.eye(2)[[0, 1, 0, 1]], np.ones(4), [1, 2, 4, 8]])
        rows = dataset(features, np.arange(4))
        names = tuple(Pairwise.fit(rows, CONTEXT).term_names(rows.names))
        assert names[4:] == ("x1*x4", "x2*x4", "x4*x4")

    def test_a_value_between_the_only_two_of_a_column_is_predicted_between_them(self):
        dose, other = np.tile([1000.1, 1000.3], 20), np.random.default_rng(0).standard_normal(40)
        features, y = np.c_[dose, 2.54 * dose, other], 5 * (dose - 1000) + other + np.sin(np.arange(40)) / 10
        model = IntervalTargetRegressor(basis="pairwise").fit(features, y)
        assert model.predict([[1000.2, 2.54 * 1000.2, 0]]) == pytest.approx([1], abs=0.1)

    def test_too_many_terms_are_refused(self):
        with pytest.raises(InputError, match="past the limit"):
            terms(Pairwise, np.random.default_rng(0).random((5, 120)), np.arange(5))


def test_no_boosted_term_varies_by_rounding_alone():
    features = np.array([[0.0, 0], [1, 1], [0, 0], [1, 1]])
    spreads = np.ptp(terms(Boosted, features, 0.7 * features[:, 0]), axis=0)
    assert ((spreads == 0) | (spreads > 1e-6)).all()


class TestCustom:
    def test_a_transformer_gives_its_output(self):
        features, y, _ = wave(30)
        basis, terms = Custom.of(PolynomialFeatures(3)).fit_transform(dataset(features, y), CONTEXT)
        assert terms == pytest.approx(PolynomialFeatures(3).fit_transform(features))
        assert basis.transform(features) == pytest.approx(terms)

    def test_a_regressor_is_out_of_fold_on_the_training_rows(self):
        features, y, _ = wave(200, noise=100)
        basis, terms = Custom.of(KNeighborsRegressor(1)).fit_transform(dataset(features, y), CONTEXT)
        assert basis.transform(features)[:, 0] == pytest.approx(y)
        assert correlations(terms, y)[0] < 0.2

    def test_a_regressor_that_ignores_weights_is_refused_for_weighted_rows(self):
        features, y, _ = wave(30)
        with pytest.raises(InputError, match="takes no sample_weight"):
            IntervalPredictor(basis=KNeighborsRegressor()).fit(features, y, np.linspace(1, 2, 30))

    def test_saving_is_refused_with_the_reason(self, tmp_path):
        model = IntervalPredictor(basis=LinearRegression(), **QUICK).fit(*wave(60)[:2])
        with pytest.raises(InputError, match="only data and no code"):
            model.save(tmp_path / "model.json")


class TestRbf:
    def test_the_products_of_its_terms_are_the_kernel(self):
        features, y, _ = wave(50)
        basis, terms = Rbf.fit_transform(dataset(features, y), CONTEXT)
        points, landmarks = basis.coordinates.of(features), basis.landmarks.array.astype(float)
        across, among = (rbf_kernel(each, landmarks, gamma=basis.gamma) for each in (points, landmarks))
        assert terms[:, :3] == pytest.approx(features)
        assert terms[:, 3:] @ terms[:, 3:].T == pytest.approx(
            across @ np.linalg.solve(among, across.T), abs=1e-6
        )
        assert terms[:, 3:] @ terms[:, 3:].T == pytest.approx(rbf_kernel(points, gamma=basis.gamma), abs=0.01)

    def test_a_ridge_on_its_standardised_terms_is_close_to_kernel_ridge_regression(self):
        features, y, _ = wave(200)
        model = IntervalTargetRegressor(basis="rbf", options={"loss": "squared"}, l2=1e-4).fit(features, y)
        basis = model.model_.basis
        alpha = 200 * 1e-4 / 2 * basis.transform(features)[:, 3:].var(axis=0).mean()
        theirs = KernelRidge(alpha, kernel="rbf", gamma=basis.gamma).fit(basis.coordinates.of(features), y)
        assert error(model.predict(NEW), theirs.predict(basis.coordinates.of(NEW))) < 0.05 * y.std()

    def test_on_one_feature_no_term_is_rounding_noise(self):
        features, y, _ = wave(300)
        own = terms(Rbf, features[:, :1], y)[:, 1:]
        assert own.shape[1] < 20
        assert np.linalg.cond(own) < 1e6

    def test_repeated_rows_make_no_more_landmarks(self):
        features, y, _ = wave(30)
        assert terms(Rbf, np.tile(features, (4, 1)), np.tile(y, 4)).shape == (120, 3 + 30)

    def test_one_wild_value_hardly_changes_the_other_rows(self):
        features, y, _ = wave(100)
        wild = features.copy()
        wild[0, 0] = 1e9
        usual, disturbed = (
            Rbf.fit_transform(dataset(x, y), CONTEXT)[0].coordinates.of(NEW) for x in (features, wild)
        )
        assert disturbed == pytest.approx(usual, abs=0.06)


class TestBoosted:
    def test_terms_on_the_training_rows_are_out_of_fold(self):
        features, y, _ = wave(200, noise=100)
        basis, terms = Boosted.fit_transform(dataset(features, y), CONTEXT)
        assert max(correlations(terms, y)) < 0.2
        assert max(correlations(basis.transform(features), y)) > 0.5

    def test_a_group_never_predicts_itself(self):
        features, y, _ = (np.repeat(values, 3, axis=0) for values in wave(100, noise=100))
        assert max(correlations(terms(Boosted, features, y), y)) > 0.7
        assert max(correlations(terms(Boosted, features, y, groups=np.arange(300) // 3), y)) < 0.3

    def test_every_learner_follows_the_weights(self):
        features, y, _ = wave(400)
        heavy = np.arange(400) % 2 == 0
        basis, _ = Boosted.fit_transform(
            dataset(features, np.where(heavy, y, -y), None, 1e-3 + heavy), CONTEXT
        )
        assert min(correlations(learners(basis, NEW)[:, [0, 1, -1]], NEW_SIGNAL)) > 0.85

    def test_every_learner_shrugs_off_outliers(self):
        features, y, _ = wave(400)
        y[:4] = 1e9, -1e12, 1e50, 1e6
        basis, _ = Boosted.fit_transform(dataset(features, y), CONTEXT)
        assert min(correlations(learners(basis, NEW)[:, [0, 1, -1]], NEW_SIGNAL)) > 0.9

    def test_a_seed_gives_one_model_whatever_the_unit_of_the_target(self):
        features, y, _ = wave(80)
        usual = terms(Boosted, features, y)
        assert np.array_equal(terms(Boosted, features, y), usual)
        assert terms(Boosted, features, 1e-6 * y) == pytest.approx(usual, abs=1e-9)
        assert terms(Boosted, features, 3e9 * (y + 7)) == pytest.approx(usual, abs=1e-9)
        assert terms(Boosted, features, y, context=replace(CONTEXT, seed=1)) != pytest.approx(usual, abs=1e-3)

    def test_intervals_are_narrow_where_the_noise_is_small(self):
        features, y, signal = wave(600, noise=1)
        noisy = signal + np.where(np.abs(features[:, 2]) > 0.5, 1, 0.1) * (y - signal)
        widths = np.diff(
            IntervalPredictor(basis="boosted", **QUICK).fit(features, noisy).predict_interval(NEW)
        )
        assert widths[np.abs(NEW[:, 2]) < 0.4].mean() < 0.5 * widths[np.abs(NEW[:, 2]) > 0.6].mean()

    def test_intervals_follow_the_width_of_interval_targets(self):
        features, y, _ = wave(400)
        half = 2 * np.abs(features[:, 2])
        model = IntervalPredictor(basis="boosted", **QUICK).fit(
            features, np.column_stack([y - half, y + half])
        )
        assert correlations(np.diff(model.predict_interval(NEW)), np.abs(NEW[:, 2]))[0] > 0.9

    @pytest.mark.parametrize(
        "keywords",
        [SQUARED, {}, {"method": "minimax"}, {"method": "tobit"}, {"options": {"margin": "cv"}}],
        ids=["squared", "absolute", "minimax", "tobit", "tuned margin"],
    )
    def test_the_booster_learns_a_curve_from_brackets(self, keywords, monkeypatch, quick_tuning):
        monkeypatch.setattr("intframe_plugins.bases.trees.MOST_TREES", 60)
        features, y, _ = wave(200)
        model = IntervalTargetRegressor(basis="boosted", **{"l2": 1e-6} | keywords).fit(features, brackets(y))
        assert correlations(model.model_.basis.transform(NEW), NEW_SIGNAL)[0] > 0.93
        assert error(model.predict(NEW), NEW_SIGNAL) < 0.2

    def test_the_booster_follows_the_loss_of_the_method(self):
        features, y, _ = wave(200, noise=1)
        low, high = (
            IntervalTargetRegressor(basis="boosted", l2=0, options={"loss": "pinball", "tau": tau})
            .fit(features, y)
            .model_.basis.transform(NEW)[:, 0]
            for tau in (0.1, 0.9)
        )
        assert low.mean() < -0.5
        assert high.mean() > 0.5

    def test_it_learns_when_every_row_is_censored(self):
        features, y, _ = wave(400)
        limit = np.random.default_rng(2).uniform(-1, 2, 400)
        ends = np.column_stack([np.where(y > limit, limit, -inf), np.where(y > limit, inf, limit)])
        model = IntervalTargetRegressor(basis="boosted", **SQUARED).fit(features, ends)
        assert error(model.predict(NEW), NEW_SIGNAL) < 0.5 * NEW_SIGNAL.std()

    def test_it_meets_every_limit_when_all_rows_are_open_on_one_side(self):
        features, y, _ = wave(40)
        model = IntervalTargetRegressor(basis="boosted", **SQUARED)
        assert (model.fit(features, np.column_stack([y, y + inf])).predict(features) > y - 1e-3).all()

    def test_with_no_time_left_it_stops_early_and_still_works(self):
        features, y, _ = wave(200)
        lines = []
        basis, terms = Boosted.fit_transform(dataset(features, y), BasisContext(0, lines.append, lambda: 0.0))
        assert max(trees.count for trees in (*basis.boosters, *basis.forests, *basis.errors)) <= 5
        assert correlations(terms, y)[0] > 0.7
        assert "boosting: tree 1" in lines

    def test_neither_the_order_of_the_columns_nor_their_units_nor_threads_matter(self):
        features, y, _ = wave(80)
        basis, usual = Boosted.fit_transform(dataset(features, y), CONTEXT)
        other, terms = Boosted.fit_transform(
            dataset(1e3 * features[:, ::-1] + 5, y), replace(CONTEXT, jobs=2)
        )
        assert terms == pytest.approx(usual, abs=1e-6)
        assert other.transform(1e3 * NEW[:, ::-1] + 5) == pytest.approx(basis.transform(NEW), abs=1e-6)

    def test_a_network_joins_where_it_helps(self, monkeypatch):
        monkeypatch.setattr("intframe_plugins.bases.smooth.MOST_STEPS", 300)
        monkeypatch.setattr("intframe_plugins.bases.boosted._FULL_KERNEL", Effort(200, 100, 5))
        features = np.random.default_rng(0).uniform(-1, 1, (2_500, 8))
        y = np.abs(features.sum(axis=1))
        basis, _ = Boosted.fit_transform(dataset(features[:2_000], y[:2_000]), CONTEXT)
        _, smooth, _, neural, _ = correlations(learners(basis, features[2_000:]), y[2_000:])
        assert neural > max(smooth, 0.98)
        assert (
            Boosted.fit_transform(dataset(features[:2_000], features[:2_000, 0]), CONTEXT)[0].networks == ()
        )
        restored = Boosted.from_state(json.loads(json.dumps(basis.state())))
        assert np.array_equal(restored.transform(features), basis.transform(features))

    def test_a_plain_trend_in_many_features_is_followed_from_one_sided_targets(self):
        rng = np.random.default_rng(0)
        features, cuts = rng.standard_normal((700, 20)), 3 * rng.standard_normal(700)
        y = features.sum(axis=1)
        ends = np.c_[np.where(y > cuts, cuts, -inf), np.where(y > cuts, inf, cuts)]
        boosted, linear = (
            IntervalTargetRegressor(basis=basis, options={"loss": "squared"}, l2=1e-3).fit(
                features[:250], ends[:250]
            )
            for basis in ("boosted", "linear")
        )
        assert "ridge regression" in boosted.terms_
        assert error(boosted.predict(features[250:]), y[250:]) < error(
            linear.predict(features[250:]), y[250:]
        )

    def test_a_large_category_is_used_if_it_matters_and_costs_nothing_if_not(self):
        features, y, _ = wave(280)
        rng = np.random.default_rng(3)
        codes, effects = rng.integers(0, 40, (2, 280)), 3 * rng.standard_normal(40)
        table, y = np.column_stack([features, *np.eye(40)[codes]]), y + effects[codes[0]]
        basis, _ = Boosted.fit_transform(dataset(table, y, dummies=((3, 43), (43, 83))), CONTEXT)
        assert [category.first for category in basis.categories] == [3]
        levels = np.column_stack([np.zeros((41, 3)), np.eye(41, 80)])  # the last row has an unknown level
        terms = Boosted.from_state(json.loads(json.dumps(basis.state()))).transform(levels)
        common = np.bincount(codes[0]) >= 5
        assert min(correlations(learners(basis, levels)[:40][common, :2], effects[common])) > 0.9
        assert terms[:40, 0].min() < terms[40, 0] < terms[:40, 0].max()
        # A missing level is encoded as the training shares, and must not pass for the commonest.
        shares = np.r_[np.zeros(3), table[:, 3:].mean(axis=0)]
        assert basis.categories[0].codes(shares[None]) == [40]

    def test_neighbours_in_time_never_predict_each_other(self):
        features, y, _ = (np.repeat(values, 3, axis=0) for values in wave(50, noise=100))
        assert max(correlations(terms(Boosted, features, y, times=np.arange(150.0)), y)) < 0.3

    def test_a_single_group_is_refused(self):
        with pytest.raises(InputError, match="two rows or groups"):
            terms(Boosted, *wave(20)[:2], groups=np.zeros(20, int))


class TestAuto:
    def test_a_single_group_leaves_the_stack_out(self):
        model = IntervalPredictor("auto", budget=1, l2=0).fit(*wave(30)[:2], groups=np.zeros(30))
        assert model.model_.basis.name == "linear"

    def test_the_method_auto_depends_on_neither_units_nor_the_order_of_columns(self, quick_tuning):
        features, y, _ = wave(120)
        y, units = np.exp(2 * y), np.array([1e-3, 7, 1e5])
        first = IntervalPredictor("auto", l2=1e-3).fit(features, y)
        second = IntervalPredictor("auto", l2=1e-3).fit(units * features[:, ::-1], 1e4 * y)
        assert first.model_.choices["basis"] == second.model_.choices["basis"] == "boosted"
        assert second.predict_interval(units * NEW[:, ::-1]) / 1e4 == pytest.approx(
            first.predict_interval(NEW), rel=1e-3, abs=1e-3
        )

    def test_a_stack_takes_the_logarithm_that_a_line_turns_down(self, quick_tuning):
        rng = np.random.default_rng(0)
        features = np.exp(1.5 * rng.standard_normal((300, 1)))
        y = features[:, 0] * np.exp(0.3 * rng.standard_normal(300))
        line, stack = (
            IntervalPredictor("auto", l2=1e-4, basis=basis, options={"fixed": "basis"}).fit(features, y)
            for basis in ("linear", "boosted")
        )
        assert not line.model_.choices["transform"].startswith("log")
        assert stack.model_.choices["transform"].startswith("log")

    @pytest.mark.parametrize(
        ("curve", "chosen"),
        [
            (lambda x: x[:, 0] - x[:, 1], "linear"),
            (lambda x: x[:, 0] * x[:, 1], "pairwise"),
            (lambda x: np.sign(x[:, 0].round(1) - 0.05), "boosted"),
        ],
    )
    def test_it_chooses_the_basis_that_suits(self, curve, chosen):
        features = wave(100)[0].round(1)
        model = IntervalTargetRegressor(basis="auto", options={"loss": "squared"}, l2=1e-9)
        assert model.fit(features, curve(features)).model_.basis.name == chosen

    def test_a_single_group_gets_the_linear_basis(self):
        with pytest.warns(IntframeWarning, match="so it took linear"):
            model = IntervalTargetRegressor(basis="auto").fit(*wave(30)[:2], groups=np.zeros(30))
        assert model.model_.basis.name == "linear"


@pytest.mark.parametrize("basis", ["rbf", "boosted", "auto"])
def test_calibration_rows_reach_neither_the_basis_nor_the_tuning(basis, monkeypatch):
    monkeypatch.setattr("intframe.contract.method._L2_GRID", (0.1, 0.001))
    features, y, _ = wave(50)
    held = random_rows(dataset(features, y), 9, 0)
    first = IntervalPredictor(method="surrogate", basis=basis).fit(features, y)
    second = IntervalPredictor(method="surrogate", basis=basis).fit(
        features + 9 * held[:, None], y + 99 * held
    )
    assert first.tuned_ == second.tuned_
    assert np.array_equal(first.predict(NEW), second.predict(NEW))
    assert first.calibration_.factor != second.calibration_.factor


@pytest.mark.parametrize("basis", ["rbf", "boosted"])
@pytest.mark.parametrize(
    ("features", "y"),
    [
        wave(20)[:2],
        wave(2)[:2],
        (wave(20)[0], np.full(20, 7.0)),
        (np.ones((20, 2)), wave(20)[1]),
        (np.eye(20)[:, :1], wave(20)[1]),
    ],
    ids=["20 rows", "2 rows", "constant target", "constant features", "one odd row"],
)
def test_meagre_data_gets_its_training_coverage_in_silence(basis, features, y, capfd):
    model = IntervalPredictor(basis=basis, calibrate=False, **QUICK).fit(features, y)
    assert model.train_metrics_["coverage"] >= 0.9
    assert np.abs(model.predict_interval(features) - y.mean()).max() < 10
    assert capfd.readouterr() == ("", "")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """For each basis, a model and its file."""
    folder, models = tmp_path_factory.mktemp("bases"), {}
    for basis in ("pairwise", "rbf", "boosted"):
        model = IntervalPredictor(basis=basis, **QUICK).fit(*wave(100)[:2])
        model.save(folder / f"{basis}.json")
        models[basis] = model, folder / f"{basis}.json"
    return models


@pytest.mark.parametrize("basis", ["pairwise", "rbf", "boosted"])
def test_a_saved_model_predicts_the_same_in_any_batches(basis, saved):
    model, path = saved[basis]
    whole, loaded = model.predict_interval(NEW), load(path)
    assert np.array_equal(loaded.predict_interval(NEW), whole)
    assert np.vstack([loaded.predict_interval(NEW[:1]), loaded.predict_interval(NEW[1:])]) == pytest.approx(
        whole, abs=1e-6
    )


def test_prediction_needs_no_scikit_learn(saved):
    script = (
        "import sys, numpy; from intframe.modelfile import load_models\n"
        "for path in sys.argv[1:]: load_models(path)[0].basis.transform(numpy.ones((2, 3)))\n"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, saved["rbf"][1], saved["boosted"][1]], check=True)


def with_first(value):
    def change(packed):
        array = np.frombuffer(base64.b64decode(packed["data"]), packed["kind"]).copy()
        array[0] = value
        return packed | {"data": base64.b64encode(array.tobytes()).decode()}

    return change


@pytest.mark.parametrize(
    ("basis", "place", "change"),
    [
        ("boosted", ("boosters", 0, "features"), with_first(3)),
        ("boosted", ("boosters", 0, "features"), with_first(-1)),
        ("boosted", ("boosters", 0, "features"), with_first(-2)),
        ("boosted", ("forests", 0, "values"), with_first(np.nan)),
        ("boosted", ("forests", 0, "values", "data"), lambda text: text[:-8]),
        ("boosted", ("forests", 0, "values", "kind"), lambda kind: "O"),
        ("boosted", ("errors", 0, "count"), lambda count: 10**12),
        ("boosted", ("kernels", 0, "scales"), lambda scales: scales[:1]),
        ("boosted", ("kernels",), lambda kernels: []),
        ("boosted", ("errors",), lambda errors: []),
        ("boosted", ("coordinates", "reaches"), lambda reaches: [0, 0, 0]),
        ("rbf", ("whitening", "shape"), lambda shape: [shape[0] * shape[1], 1]),
        ("rbf", ("landmarks", "shape"), lambda shape: shape[::-1]),
        ("rbf", ("gamma",), lambda gamma: -1e9),
    ],
)
def test_a_file_with_a_right_checksum_and_wrong_parts_is_refused(basis, place, change, saved, tmp_path):
    document = json.loads(saved[basis][1].read_text())
    holder = document["model"]["basis"]["state"]
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = change(holder[place[-1]])
    (tmp_path / "wrong.json").write_text(json.dumps(document | {"sha256": digest(document["model"])}))
    with pytest.raises(InputError, match="do not fit together"):
        load(tmp_path / "wrong.json")


def test_a_small_table_of_mostly_useless_features_gets_its_coverage():
    """Length scales that have seen a fold make its errors look small, and the intervals too narrow."""
    shares = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(2120, 40))
        y = 1.5 * np.sin(6 * X[:, 0]) + X[:, 1] + rng.standard_normal(len(X))
        lower, upper = IntervalPredictor().fit(X[:120], y[:120]).predict_interval(X[120:]).T
        shares.append(np.mean((lower <= y[120:]) & (y[120:] <= upper)))
    assert np.mean(shares) >= 0.9
