"""Presets: the provider `openai` with a vendor's address and quirks."""

from urllib.parse import urlsplit

from pydantic import create_model

from gaugeline.targets.base import provider
from gaugeline.targets.builtin.openai import OpenAI
from gaugeline.targets.http.endpoint import OLLAMA, Url, Vendor, vendor_at

PRESETS = {
    ("deepseek",): "https://api.deepseek.com",
    ("qwen", "dashscope"): "https://dashscope.aliyuncs.com/compatible-mode/v1",
    ("doubao", "ark"): "https://ark.cn-beijing.volces.com/api/v3",
    ("zhipu",): "https://open.bigmodel.cn/api/paas/v4",
    ("moonshot",): "https://api.moonshot.cn/v1",
    ("siliconflow",): "https://api.siliconflow.cn/v1",
    ("openrouter",): "https://openrouter.ai/api/v1",
    ("gemini",): "https://generativelanguage.googleapis.com/v1beta/openai",
    ("vllm",): "http://localhost:8000/v1",
    ("ollama",): "http://localhost:11434/v1",
    ("llamacpp",): "http://localhost:8080/v1",
}
_SELF_HOSTED = {"vllm": Vendor("vLLM"), "ollama": OLLAMA, "llamacpp": Vendor("llama.cpp")}

for names, base_url in PRESETS.items():
    vendor = vendor_at(urlsplit(base_url)) or _SELF_HOSTED[names[0]]
    description = f"Chat Completions at {vendor.name}."
    preset = create_model(names[0].title(), __base__=OpenAI, __doc__=description, base_url=(Url, base_url))
    preset.default_vendor = vendor
    provider(*names)(preset)
