"""Converting providers into targets and judges. A key is replaced by the name of an environment variable."""

import re

from gaugeline.conversion.adapters import Adapters
from gaugeline.conversion.applications import application
from gaugeline.conversion.keys import keyless_url, with_variables, without_keys
from gaugeline.conversion.models import Omissions
from gaugeline.conversion.source import DATA_SUFFIXES, Node, NotConvertibleError, why
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json
from gaugeline.core.keys import VARIABLE
from gaugeline.targets.http.endpoint import check_key_destination

_PRESETS = {name: name for name in ("openai", "anthropic", "azure", "deepseek", "openrouter", "ollama")} | {
    "azureopenai": "azure",
    "google": "gemini",
    "alibaba": "qwen",
    "llama": "llamacpp",
}
_COMPATIBLE = {  # each speaks Chat Completions, and its key is in NAME_API_KEY
    "cerebras": "https://api.cerebras.ai/v1",
    "fireworks": "https://api.fireworks.ai/inference/v1",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "perplexity": "https://api.perplexity.ai",
    "togetherai": "https://api.together.xyz/v1",
    "xai": "https://api.x.ai/v1",
}
_MODES = {"chat", "messages", "responses", "embedding", "embeddings"}
_OTHER_MODES = {
    "completion",
    "assistant",
    "image",
    "realtime",
    "moderation",
    "live",
    "video",
    "agents",
    "transcription",
}
_PARAMS = {
    *("temperature", "top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty", "max_tokens"),
    *("max_completion_tokens", "max_output_tokens", "reasoning_effort", "reasoning", "thinking", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls", "instructions", "stop_sequences"),
}
_RENAMED = {"maxOutputTokens": "max_tokens", "num_predict": "max_tokens", "n_predict": "max_tokens", "topP": "top_p"}
_CONNECTION = {"apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "apiVersion", "headers", "passthrough"}


def list_providers(node: Node, omissions: Omissions) -> list[Node]:
    providers = []
    for item in node.items():
        try:
            if item.is_file and item.value.endswith(DATA_SUFFIXES):
                providers += [each for path in item.paths() for each in item.open(path).items()]
            else:
                providers.append(item)
        except (NotConvertibleError, InputError) as error:
            omissions.add(item, "provider", "file", why(error))
    return providers


def identify(node: Node) -> tuple[str, Node]:
    """Return a provider's id, and the mapping of its settings."""
    if len(entries := node.entries()) == 1 and not node.has("id"):
        [(name, settings)] = entries.items()
        return name, settings
    return str(node["id"].value if node.has("id") else "" if entries else node.value), node


def short_name(identity: str) -> str:
    """Return a name for a provider that holds nothing of a web address but its kind."""
    return "http" if identity.startswith("http") else re.split(r"[ ?]|(?<!file)://", identity)[0].split("/")[-1]


def placeholder(identity: str) -> Json:
    """Return a target that `check` refuses until its address is given."""
    return {"provider": "openai", "base_url": "${MODEL_BASE_URL}", "model": short_name(identity) or "my-model"}


class Providers:
    def __init__(self, omissions: Omissions, adapters: Adapters) -> None:
        self._omissions, self._adapters = omissions, adapters

    def model(self, node: Node, prompt: Node | None = None, *, is_chat: bool = False) -> Json:
        """Return the settings of a model or a web application. A prompt's `config` overrides the provider's."""
        identity, settings = identify(node)
        config = settings["config"].entries() | (prompt["config"].entries() if prompt else {})
        if identity.startswith("http"):
            return application(node, identity, config, self._omissions, is_chat=is_chat)
        vendor, _, model = identity.partition(":")
        mode, _, rest = model.partition(":")
        if vendor not in _PRESETS | _COMPATIBLE or (mode in _OTHER_MODES and vendor != "anthropic"):
            raise NotConvertibleError("Gaugeline has no such provider. Use a compatible gateway, or a `python` target")
        model = rest if mode in _MODES | _OTHER_MODES else model
        target: Json = {"provider": _PRESETS.get(vendor, "openai")}
        target["model"] = with_variables(model or (config.pop("model").value if "model" in config else ""))
        if not target["model"] and vendor != "llama":
            raise NotConvertibleError("it names no model")
        target["model"] = target["model"] or "local"
        target |= {"api": "responses"} if mode == "responses" else {}
        target |= self._connection(vendor, config)
        if params := self._params(config):
            target["params"] = params
        return target

    def function(self, node: Node, column: str) -> Json:
        """Return the target for `echo` or a Python provider, which gets the prompt in `column`."""
        identity, settings = identify(node)
        config = without_keys(settings["config"].loaded() or {}, settings["config"], self._omissions)
        return {"provider": "python", "function": self._adapters.provider(identity, config, column)}

    def _connection(self, vendor: str, config: dict[str, Node]) -> Json:
        given = {key: with_variables(config[key].value) for key in config.keys() & _CONNECTION}
        found: Json = {}
        if vendor in _COMPATIBLE:
            found = {"base_url": _COMPATIBLE[vendor], "api_key_env": f"{vendor.upper()}_API_KEY"}
            found["api_key_env"] = found["api_key_env"].replace("TOGETHERAI", "TOGETHER")
        if host := given.get("apiHost"):
            found["base_url"] = f"https://{str(host).removeprefix('https://')}" + "/v1" * (vendor == "openai")
        if url := given.get("apiBaseUrl"):
            found["base_url"] = url
        if "base_url" in found:
            found["base_url"] = keyless_url(str(found["base_url"]))
        elif _PRESETS[vendor] == "azure":
            found["base_url"] = "https://${AZURE_API_HOST}"
        if "apiVersion" in given and _PRESETS.get(vendor) == "azure":
            found["api_version"] = str(given["apiVersion"])
        if "headers" in given:
            found["headers"] = without_keys(given["headers"], config["headers"], self._omissions)
        for key in ("apiKeyEnvar", "apiKey"):
            if key in given:
                found["api_key_env"] = self._key_variable(vendor, config[key], key, found.get("base_url"))
        return found

    def _key_variable(self, vendor: str, node: Node, key: str, url: str | None) -> str:
        text = str(with_variables(node.value))
        named = VARIABLE.fullmatch(text) or (re.fullmatch(r"([A-Z_][A-Z0-9_]*)", text) if key != "apiKey" else None)
        own = f"MY_{vendor.upper()}_KEY"
        if not named:
            self._omissions.add(node, "setting", key, f"a key is never copied. Put it in the variable {own}")
            return own
        try:
            check_key_destination(url or "", [named[1]] if url else [])
        except InputError:
            self._omissions.add(node, "setting", key, f"{named[1]} is sent only to its vendor. Put the key in {own}")
            return own
        return named[1]

    def _params(self, config: dict[str, Node]) -> Json:
        params: Json = {}
        nested = [config[key] for key in ("generationConfig", "passthrough") if key in config]
        entries = config | (nested[0].entries() if "generationConfig" in config else {})
        for key, node in entries.items():
            if key == "passthrough" and isinstance(node.value, dict):
                params |= without_keys(node.loaded(), node, self._omissions)
            elif _RENAMED.get(key, key) in _PARAMS:
                params[_RENAMED.get(key, key)] = value = without_keys(node.loaded(), node, self._omissions, key)
                if "{{" in str(value):
                    self._omissions.add(node, "setting", key, "it is sent as written, with no variables filled in")
            elif key not in {*_CONNECTION, "generationConfig"}:
                self._omissions.add(node, "setting", key, "it was left out. Add it to `params` if the service takes it")
        return params
