"""CPU of the overlap scorers' own `score` beside rouge-score, NLTK and sacrebleu, and its growth with length.

GAUGELINE_REFERENCE_DATA=... python benchmarks/text_metrics.py     (with the extra `dev`)
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import sacrebleu
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.lib.text.tokens import words
from gaugeline.scorers.base import scorer

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.text_references import WORDNET, NoWordNet, Snowball, english_pairs, nltk_wordnet

DATA = Path(os.environ["GAUGELINE_REFERENCE_DATA"])
ROUGES = ["rouge1", "rouge2", "rougeL"]


def seconds(work, items, rounds=3):
    times = []
    for _ in range(rounds):
        started = time.process_time()
        for item in items:
            work(*item)
        times.append(time.process_time() - started)
    return min(times) / len(items)


def ours(names, pairs, rounds=3, **options):
    scorers = [scorer.get(name)(**options).score for name in names]

    def work(case, answer):
        for score in scorers:
            score(case, answer)

    return seconds(work, [(Case({"reference": wanted}), Answer(said)) for said, wanted in pairs], rounds)


def show(title, own, peer, target=None):
    verdict = f"target {target}x: {'met' if peer / own >= target else 'MISSED'}" if target else ""
    print(f"{title:44} {own * 1e6:8.1f} µs against {peer * 1e6:8.1f}  {peer / own:5.1f}x  {verdict}")


def beside_peers(size, pairs, rouge_target, wordnet):
    for names in (ROUGES, *([name] for name in ROUGES)):
        peer = RougeScorer(names)
        theirs = seconds(lambda said, wanted, peer=peer: peer.score(wanted, said), pairs)
        show(f"{size}: {', '.join(names)}", ours(names, pairs), theirs, rouge_target if names is ROUGES else None)
    cut = [([words(wanted)], words(said)) for said, wanted in pairs]  # NLTK is given its tokens, and our stemmer
    for title, source, options in [("", NoWordNet(), {}), (" with WordNet", wordnet, {"synonyms": WORDNET})]:
        if source:
            theirs = seconds(lambda *texts, source=source: meteor_score(*texts, stemmer=Snowball, wordnet=source), cut)
            show(f"{size}: meteor{title}", ours(["meteor"], pairs, **options), theirs, 2)
    chrf = sacrebleu.CHRF()
    show(f"{size}: chrf", ours(["chrf"], pairs), seconds(lambda s, w: chrf.sentence_score(s, [w]), pairs))


def growth(language, text):
    """Answer and reference both grow tenfold, so linear is 10x."""
    data = text.encode()
    for name in (*ROUGES, "token_f1", "bleu", "chrf", "meteor"):
        times = []
        for size in (10_000, 100_000):
            pieces = [data[at : at + size].decode(errors="ignore") for at in (0, size // 2)]
            ours([name], [("warm", "up 了")], 1)
            times.append(min(ours([name], [(f"{name} {n} {pieces[0]}", pieces[1])], 1) for n in range(3)))
        print(f"{language} {name:9} 100 KB: {times[1] * 1000:6.1f} ms, {times[1] / times[0]:4.1f}x that of 10 KB")


def main():
    sentences, paragraphs = english_pairs(DATA)
    with tempfile.TemporaryDirectory() as folder:
        wordnet = nltk_wordnet(Path(folder)) if WORDNET.is_dir() else None
        beside_peers("sentences", [(said, wanted[0]) for said, wanted in sentences], 8, wordnet)
        beside_peers("paragraphs", [(said, wanted[1]) for said, wanted in paragraphs[::10]], 50, wordnet)
    growth("English", "\n".join(said for said, _ in paragraphs))
    passages = json.loads((DATA / "cmrc2018/dev_200.json").read_bytes())
    growth("Chinese", "\n".join(passage["context_text"] for passage in passages))


if __name__ == "__main__":
    main()
