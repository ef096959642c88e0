"""Hosted services: the variable that usually holds each one's key, and the only addresses that key may go to."""

from dataclasses import dataclass
from urllib.parse import SplitResult


@dataclass(frozen=True)
class Vendor:
    name: str
    key_variable: str
    domains: tuple[str, ...]
    quota_is_per_minute: bool = False  # its `insufficient_quota` passes, where others' means that the money is gone

    def serves(self, url: SplitResult) -> bool:
        return url.scheme == "https" and f".{url.hostname}".endswith(tuple(f".{name}" for name in self.domains))


_AZURE = ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com")
_DASHSCOPE = ("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com")

VENDORS = (
    Vendor("OpenAI", "OPENAI_API_KEY", ("api.openai.com",)),
    Vendor("Azure OpenAI", "AZURE_OPENAI_API_KEY", _AZURE),
    Vendor("Anthropic", "ANTHROPIC_API_KEY", ("api.anthropic.com",)),
    Vendor("Gemini", "GEMINI_API_KEY", ("generativelanguage.googleapis.com",)),
    Vendor("DeepSeek", "DEEPSEEK_API_KEY", ("api.deepseek.com",)),
    Vendor("DashScope", "DASHSCOPE_API_KEY", _DASHSCOPE, quota_is_per_minute=True),
    Vendor("Ark", "ARK_API_KEY", ("ark.cn-beijing.volces.com",)),
    Vendor("Zhipu", "ZHIPUAI_API_KEY", ("open.bigmodel.cn", "api.z.ai")),
    Vendor("Zhipu", "ZAI_API_KEY", ("open.bigmodel.cn", "api.z.ai")),
    Vendor("Moonshot", "MOONSHOT_API_KEY", ("api.moonshot.cn", "api.moonshot.ai")),
    Vendor("SiliconFlow", "SILICONFLOW_API_KEY", ("api.siliconflow.cn", "api.siliconflow.com")),
    Vendor("OpenRouter", "OPENROUTER_API_KEY", ("openrouter.ai",)),
)


def vendor_at(url: SplitResult) -> Vendor | None:
    return next((vendor for vendor in VENDORS if vendor.serves(url)), None)
