"""Writes the Ragas results in this folder, with no model. Run it with RAGAS_DO_NOT_TRACK=true.

They were made with ragas 0.4.3, except that `ragas_0_1.csv` comes from 0.1.21 with stand-ins for its models.
"""

from dataclasses import dataclass, field

from ragas import EvaluationDataset, evaluate
from ragas.metrics import ExactMatch, NonLLMStringSimilarity
from ragas.metrics.base import MetricType, SingleTurnMetric

COLUMNS = ("user_input", "response", "reference", "retrieved_contexts")
ROWS = [
    ("Capital of France?", "Paris", "Paris", ["Paris is France's capital.", "Lyon, a city"]),
    ("退款多久到账？", "三个工作日内到账", "三个工作日", ["退款三个工作日到账。"]),
    ("2 + 2?", "5", "4", ["Sums"]),
    ("Largest planet?", "Jupiter", "Jupiter", ['Jupiter is\nthe "largest".']),
]


@dataclass
class Unreliable(SingleTurnMetric):
    name: str = "faithfulness"
    _required_columns: dict = field(default_factory=lambda: {MetricType.SINGLE_TURN: set(COLUMNS)})

    def init(self, run_config):
        pass

    async def _single_turn_ascore(self, sample, callbacks):
        if sample.response == "5":
            raise RuntimeError("the judge is down")
        return 1.0 if any(sample.response in text for text in sample.retrieved_contexts) else 0.25


dataset = EvaluationDataset.from_list([dict(zip(COLUMNS, row, strict=True)) for row in ROWS])
result = evaluate(dataset, metrics=[ExactMatch(), NonLLMStringSimilarity(), Unreliable()], show_progress=False)
print(result)
frame = result.to_pandas()
frame.to_csv("ragas.csv")
frame.to_json("ragas.json")
frame.to_json("ragas.jsonl", orient="records", lines=True, force_ascii=False)
frame.to_parquet("ragas.parquet")
