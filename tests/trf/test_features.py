from collections import Counter

import numpy as np
import pytest
from fields import PATTERNS, SETS, discrete_field, names, plain_counts

from lmkit.arrays import Ragged
from lmkit.text.sentences import read_sentences
from lmkit.trf.discrete import sampler
from lmkit.trf.discrete.augsa import moments
from lmkit.trf.discrete.classes import cluster
from lmkit.trf.discrete.features import Features


def random_text(seed, words=7, count=60):
    rng = np.random.default_rng(seed)
    return [tuple(rng.integers(words, size=rng.integers(1, 14)).tolist()) for _ in range(count)]


@pytest.mark.parametrize("cutoff", [1, 3])
def test_features_and_their_moments_agree_with_a_plain_counter(cutoff):
    text, class_of = random_text(cutoff), np.array([0, 1, 0, 2, 0, 1, 0], np.int32)
    patterns = [*PATTERNS, "^w$", "wwwww", "w.cw"]
    features = Features.extract(dict.fromkeys(patterns, cutoff), Ragged.of(text), class_of)
    counts = [plain_counts(patterns, sentence, class_of) for sentence in text]
    kept = names(features)
    assert sorted(kept) == sorted(k for k, n in sum(counts, Counter()).items() if n >= cutoff)

    unseen = random_text(9)
    for sentence, ids in zip(unseen, features.fired(Ragged.of(unseen)).tolist()):
        expected = plain_counts(patterns, sentence, class_of)
        assert Counter(kept[i] for i in ids) == {k: expected[k] for k in expected.keys() & kept}

    matrix, lengths = np.array([[c[k] for k in kept] for c in counts]), Ragged.of(text).lengths
    within = sum((lengths == n).mean() * matrix[lengths == n].var(0) for n in set(lengths))
    np.testing.assert_allclose(
        moments(features, Ragged.of(text)), [matrix.mean(0), within], atol=1e-12
    )


def test_word_feature_counts_on_ptb_are_the_known_ones(ptb):
    text = read_sentences(ptb / "lm/train.txt")
    sets = {name: SETS[name] for name in ("w", "ws", "wsh")} | {"tied": SETS["tied"][:3]}
    cutoffs = {pattern: 1 for patterns in sets.values() for pattern in patterns}
    features = Features.extract(cutoffs, text.rows, np.zeros(len(text.words), np.int32))
    sizes = dict(zip(cutoffs, map(len, features.instances)))
    found = {name: sum(map(sizes.get, patterns)) for name, patterns in sets.items()}
    assert found == {"w": 1_579_033, "ws": 1_832_711, "wsh": 672_296, "tied": 874_652 + 139_650}


@pytest.mark.parametrize(("words", "longest"), [(5, 4), (2, 11)])
def test_the_inverted_index_gives_each_change_in_phi(words, longest):
    potential, sentences, phi = discrete_field(words, longest)
    np.testing.assert_allclose(potential(Ragged.of(sentences)), phi, atol=1e-12)
    features, target, exact = (
        potential.features,
        potential.target(np.zeros(0)),
        dict(zip(sentences, phi)),
    )
    for x in sentences[::13]:
        for i in range(len(x)):
            classes, contexts = sampler.class_probs(
                target, features.with_classes(np.array(x)), len(x), i
            )
            gaps = []
            for c, members in enumerate(features.members.tolist()):
                probs, log_mass = sampler.word_probs(target, contexts, c)
                whole = [exact[(*x[:i], word, *x[i + 1 :])] for word in members]
                gaps += list(np.log(classes[c] * probs) + log_mass - whole)
            assert np.ptp(gaps) < 1e-12


@pytest.mark.parametrize("seed", range(3))
def test_no_single_move_improves_the_classes(seed):
    text = [[w if i % 2 else w // 2 for i, w in enumerate(x)] for x in random_text(seed, 12)]

    def likelihood(class_of):
        pairs = Counter((class_of[a], class_of[b]) for x in text for a, b in zip(x, x[1:]))  # noqa: RUF007
        singles = Counter(class_of[w] for x in text for w in x)
        return sum(k * n * np.log(n) for k, c in ((1, pairs), (-2, singles)) for n in c.values())

    found = cluster(Ragged.of(text), 13, 4).tolist()  # word 12 is never seen
    assert sorted(set(found)) == [0, 1, 2, 3]
    moves = ([*found[:w], c, *found[w + 1 :]] for w in range(13) for c in range(4))
    assert max(map(likelihood, moves)) <= likelihood(found) + 1e-5
