from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import transformers

import speado
from speado.errors import SpeadoError
from speado.text.arrays import decode
from speado.text.passages import Passages
from speado.training.local import train_here
from speado.training.words.examples import gold_examples, replace_words, unpack
from speado.training.words.methods import Methods, Recipe
from speado.training.words.network import crf_loss
from speado.training.words.nouns import with_settled_nouns
from speado.training.words.task import WordsTask
from speado.training.words.teaching import Lesson, without_overlap
from speado.training.words.train import train_words, validation_scores
from speado.words.labels import label_names, well_formed
from speado.words.model import WordModel
from speado.words.tagged import Words, parse_line

LINES = ["惠公/nr 伐/v 宋/ns 。/PU", "鄭伯/nr 如/v 晉/ns ，/PU 晉侯/nr 享/v 之/r 。/PU", "公子成/nr 卒/v 。/PU"]
TAGS = ("PU", "n", "nr", "ns", "r", "v")
QUICK = {"steps": 30, "batch_size": 1, "learning_rate": 1e-2, "averaging": 0.1}


def words(lines):
    return Words.of(list(map(parse_line, lines)))


def tagged(model, text):
    return " ".join(f"{word.text}/{word.tag}" for word in speado.Tagger(model)(text))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A tiny base of another family than the bundled one."""
    folder = tmp_path_factory.mktemp("bert")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set("".join(LINES)))]
    transformers.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes))
    model.embeddings.word_embeddings.weight.data *= 10  # they stay frozen, and must stand out from the positions'
    model.save_pretrained(folder)
    return str(folder)


def test_a_teacher_of_folds_and_its_student_learn_the_data(bert, tmp_path):
    gold = words(LINES * 4)
    methods = Methods(rank=0, crf=True, fgm=0.02, sections=2, masking=0)
    train_words(gold, tmp_path / "teacher", Recipe(bert, methods, folds=2, **QUICK))
    teacher = WordModel.open(tmp_path / "teacher")
    assert len(teacher.members) == 2
    assert validation_scores(teacher) == {"validation WS F1": 100, "validation POS F1": 100}

    # The student's own data lacks the last two lines, and the tag r.
    lesson = Lesson(teacher, Passages.of(gold.passages.texts() * 4))
    recipe = Recipe(bert, Methods(rank=8, focal=1, replace=0.1, masking=0), held_out=0, **QUICK | {"steps": 80})
    train_words(words(LINES[:1]), tmp_path / "student", recipe, lesson=lesson)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["student", "teacher"]
    moved = (tmp_path / "student").rename(tmp_path / "moved")
    assert WordModel.open(moved).base_and_adapter("tagger-1")[0] == str(moved / "base")
    assert tagged(moved, "鄭伯如晉，晉侯享之。") == LINES[1]


def test_an_interrupted_ensemble_keeps_its_finished_taggers(bert, tmp_path):
    seeds = []

    def run(task, config, examples, output):
        seeds.append(config.seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        train_here(task, config, examples, output)

    arguments = words(LINES), tmp_path / "model", Recipe(bert, ensemble=2, steps=1, batch_size=1), run
    with pytest.raises(KeyboardInterrupt):
        train_words(*arguments)
    train_words(*arguments)
    assert seeds == [0, 1, 1]


def test_the_crf_loss_is_the_sum_over_every_well_formed_path():
    torch.manual_seed(0)
    scores, transitions, automaton = torch.randn(4, 8), torch.randn(9, 8), well_formed(8)

    def total(path, first):
        states = [0, *(label + 1 for label in path)]
        moves = list(zip(states, path, strict=False))
        if automaton.final[states[-1]] < 0 or any(automaton.next_state[move] < 0 for move in moves):
            return torch.tensor(-torch.inf)
        return sum(scores[first + at, move[1]] + transitions[move] for at, move in enumerate(moves))

    expected = sum(
        torch.stack([total(path, first) for path in product(range(8), repeat=len(gold))]).logsumexp(0)
        - total(gold, first)
        for first, gold in ((0, (4,)), (1, (1, 3, 4)))
    )
    loss = crf_loss(scores, torch.tensor([4, 1, 3, 4]), np.array([0, 1, 4]), transitions)
    assert loss.item() == pytest.approx(expected.item() / 4, rel=1e-4)


def test_fgm_raises_the_loss(bert):
    task = WordsTask(bert, TAGS, "PU", Methods(rank=2, fgm=0.05))
    network, batch = task.build(), task.collate(gold_examples(words(LINES), TAGS, 1), np.random.default_rng(0))
    network.encoder.eval()
    (clean := task.loss(network, batch)).backward()
    with task.second_pass(network):
        assert task.loss(network, batch) > clean
    assert task.loss(network, batch) == clean


def test_replacement_swaps_only_words_of_the_same_tag_and_length():
    characters, bounds = unpack(gold_examples(words(LINES), TAGS, 1))
    tags = np.array([TAGS.index("nr")])
    texts = {decode(replace_words(characters, bounds, tags, 1, np.random.default_rng(seed))) for seed in range(60)}
    names = [("惠公", "鄭伯", "晉侯")] * 3
    assert texts == {f"{a}伐宋{b}如晉{c}享之公子成卒" for a, b, c in product(*names) if len({a, b, c}) == 3}


def test_a_usual_name_is_freed_from_a_longer_word_but_a_verb_stays_a_verb():
    lines = ["賈詡/nr 曰/v 。/PU", "太尉/n 卒/v 。/PU"] * 20 + ["朝覲/n 。/PU"] * 12 + ["朝覲/v 。/PU"] * 5
    examples = with_settled_nouns(gold_examples(words([*lines, "太尉賈詡/nr 。/PU"]), TAGS, 1), TAGS)
    last = [label_names(TAGS)[label] for label in unpack(examples)[0]["labels"][-6:, 0]]
    assert last == ["B-v", "E-v", "B-n", "E-n", "B-nr", "E-nr"]


def test_overlap_is_found_across_scripts_and_marks():
    text = Passages.of(["初，郑武公娶于申曰武姜。", "宋武公生仲子，仲子生而有文。", "公弗許。"])
    assert without_overlap(text, Passages.of(["鄭武公娶于申，", "曰武姜"])).texts() == ["宋武公生仲子，仲子生而有文。"]


@pytest.mark.parametrize(
    ("lines", "changes", "cause"),
    [
        (["a/x 。/w"], {}, "no Han"),
        (LINES, {"folds": 4}, "4 folds"),
        (LINES, {"methods": Methods(replaced_tags=("zz",))}, "'zz'"),
        ([f"王/t{number}" for number in range(64)], {}, "64 tags"),
    ],
)
def test_unusable_data_is_refused(tmp_path, lines, changes, cause):
    with pytest.raises(SpeadoError, match=cause):
        train_words(words(lines), tmp_path / "model", replace(Recipe(), **changes))
    assert not any(tmp_path.iterdir())


def test_the_command_names_each_malformed_line(cli, tmp_path):
    (tmp_path / "gold.txt").write_text("孟子/nr\n卒\n生/v\n隱公.nr\n", "utf-8")
    result = cli("train", "words", "--data", tmp_path / "gold.txt", "-o", tmp_path / "model")
    assert result.returncode == 1
    assert f"{tmp_path / 'gold.txt'}:2: " in result.stderr
    assert f"{tmp_path / 'gold.txt'}:4: " in result.stderr


@pytest.mark.slow
def test_the_command_trains_an_adapter_of_the_bundled_encoder_on_ray(cli, tmp_path):
    (tmp_path / "gold.txt").write_text("\n".join([*LINES * 4, "malformed"]), "utf-8")
    (tmp_path / "plain.txt").write_text("漢王使韓信擊魏，大破之。", "utf-8")
    data = "--data", tmp_path / "gold.txt", "--skip-malformed", "--unlabelled", tmp_path / "plain.txt"
    result = cli("train", "words", *data, "--steps", 20, "--batch-size", 2, "--rank", 4, "-o", tmp_path / "model")
    assert result.returncode == 0, result.stderr
    assert "validation POS F1: 100.00" in result.stdout
    assert cli("tag", "--model", tmp_path / "model", stdin="惠公伐宋。").stdout == f"{LINES[0]}\n"
