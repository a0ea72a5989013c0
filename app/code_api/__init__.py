"""What the agent's Python can ask of us: the handlers behind `tools`, `llm` and `review`. Nothing here is public."""

from ._handlers import serving_code
from ._llm import ask_for_verdict
