"""Turns prompts into tokens, and a sequence's new tokens into text."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._errors import Error

#: Tokens, text, or the messages of a chat.
Prompt = Sequence[int] | str | Sequence[Mapping[str, Any]]


class PromptError(Error):
    """Some prompts were refused. The others have been generated."""

    __module__ = "baton"

    def __init__(self, causes: Mapping[int, str], results: list[Any]) -> None:
        first = min(causes)
        more = f" (and {len(causes) - 1} more were refused)" * (len(causes) > 1)
        super().__init__(f"prompt {first}: {causes[first]}{more}")
        #: For each prompt that was refused, by its index: why.
        self.causes = dict(causes)
        #: What `generate` would have returned, with None for those.
        self.results = results


def is_text(prompt: Any) -> bool:
    if isinstance(prompt, list | tuple):
        return bool(prompt) and isinstance(prompt[0], Mapping)
    return isinstance(prompt, str)


def encode(prompt: Any, chat: bool, get_tokenizer: Callable[[], Any]) -> list[int]:
    if not is_text(prompt):
        try:
            listed = prompt.tolist() if hasattr(prompt, "tolist") else prompt
            # What no machine word holds is outside the vocabulary all the same.
            return [max(min(operator.index(token), 2**63 - 1), -(2**63)) for token in listed]
        except TypeError:
            raise Error(
                "a prompt is a list of integers, a string or a list of messages; put each prompt "
                "in a list of its own"
            ) from None
    tokenizer = get_tokenizer()
    if prompt == "":
        return []
    try:
        if isinstance(prompt, str) and not chat:
            return list(tokenizer(prompt, verbose=False)["input_ids"])
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        return list(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
    except Exception as error:
        raise Error(
            f"the tokenizer cannot take it: {error}; pass valid text, and a chat only to a model "
            "with a chat template"
        ) from None


class Text:
    """What a sequence has said so far."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._given = 0

    def take_new(self, tokens: Sequence[int], is_last: bool) -> str:
        """Holds back a character whose bytes have not all come."""
        text: str = self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        new = (text if is_last else text.rstrip("\N{REPLACEMENT CHARACTER}"))[self._given :]
        self._given += len(new)
        return new
