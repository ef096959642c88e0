"""The JSON Schema of a suite, for editors. It comes from the same classes that check one."""

from collections.abc import Mapping

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from gaugeline.core.jsonio import Json
from gaugeline.core.suite import Suite
from gaugeline.scorers.base import scorer
from gaugeline.targets.base import provider


def suite_schema() -> Json:
    providers, scorers = provider.all(), scorer.all()
    models: list[type[BaseModel]] = [Suite, *providers.values(), *scorers.values()]
    references, whole = models_json_schema([(model, "validation") for model in dict.fromkeys(models)])
    definitions = whole["$defs"]

    def definition(model: type[BaseModel]) -> Json:
        return dict(definitions[references[model, "validation"]["$ref"].rpartition("/")[2]])

    def branch(spec: Json, key: str, plugins: Mapping[str, type[BaseModel]]) -> None:
        """Each name of a plug-in brings its own keys."""
        spec["properties"][key]["enum"] = list(plugins)
        spec["allOf"] = []
        for name, plugin in plugins.items():
            own = definition(plugin)
            own["properties"] = dict.fromkeys(spec["properties"], True) | own.get("properties", {})
            spec["allOf"].append({"if": {"properties": {key: {"const": name}}, "required": [key]}, "then": own})

    branch(definitions["TargetSpec"], "provider", providers)
    branch(definitions["MetricSpec"], "scorer", scorers)
    suite = definition(Suite)
    suite["required"].remove("name")  # the file's name stands in
    suite["properties"]["task_tree"] = {"anyOf": [suite["properties"]["task_tree"], {"type": "string"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **suite, "$defs": definitions}
